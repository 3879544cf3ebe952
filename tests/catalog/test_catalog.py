import inspect
from importlib.metadata import EntryPoint

import pytest

import simstudy as ss
from simstudy import catalog

SMALL = {
    "one_population": {"markers": 200, "qtl": 30, "size": 60, "chromosomes": 2},
    "two_breeds": {"markers": 200, "qtl": 30, "local": 40, "large": 60, "chromosomes": 2},
    "guo2014": {"sires": 40, "dams": 400, "markers": 200, "response": "EBV_m", "missing": "II"},
    "zhou2026": {"scale": 0.04, "markers": 300, "qtl": 50, "selection": 6, "split": 10},
    "li2024": {"scale": 0.15, "markers": 300},
}


@pytest.mark.parametrize("name", SMALL)
def test_every_scenario_has_defaults_and_runs_small(name, tmp_path):
    function = catalog.get(name)
    assert isinstance(function(), ss.Scenario) and inspect.getdoc(function)
    cube = ss.Study(name, grid=SMALL[name], models={"gblup": ss.models.GBLUP()}).run(tmp_path, workers=0, quiet=True)
    assert cube.status.isin(["ok", "boundary"]).all(), cube.reason.values
    assert cube.accuracy.mean() > 0


def test_users_and_packages_can_add_scenarios(monkeypatch):
    assert set(catalog.names()) == set(SMALL)
    point = EntryPoint("theirs", "simstudy.catalog.two_breeds:two_breeds", "simstudy.scenarios")
    monkeypatch.setattr(catalog, "entry_points", lambda group: [point] if group == point.group else [])
    monkeypatch.setattr(catalog, "_registered", {})

    @catalog.register
    def mine():
        pass

    assert catalog.get("mine") is mine and catalog.get("theirs") is catalog.get("two_breeds")
    with pytest.raises(ss.InputError, match="built in"):
        catalog.register(mine, name="two_breeds")
    with pytest.raises(ss.InputError, match="did you mean 'theirs'"):
        catalog.get("their")
