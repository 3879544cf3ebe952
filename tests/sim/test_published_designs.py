"""Two published designs at a tiny size, in nothing but the common vocabulary; and derived responses."""

import numpy as np
import pytest
from sim_designs import Spy, ids, parents, realised, simulate

import simstudy as ss
from simstudy.models import PBLUP

BULLS = ss.Animals(generation=(2, 3, 4), sex="M")
KNOWN = {"genetic_covariance": 1, "residual_covariance": {"I": 0.7 / 0.3, "II": 0.95 / 0.05}}


def guo(model, **response):
    """Guo et al. 2014, BMC Genetics 15:30, with 30 bulls and 900 cows to a generation."""
    return simulate(
        founders=ss.Founders.equilibrium(100).drift(50),
        chip=ss.Chip(200, spacing="even", min_maf=0),
        traits=ss.Traits(
            {"I": 0.3, "II": 0.05},
            qtl={"I": 100, "II": 100, ("I", "II"): 100},
            effects="gamma",
            shape=0.84,
            min_maf=0,
            sex={"I": "F", "II": "F"},
            base_generation=1,
        ),
        breeding=[ss.Breed("main", generations=5, offspring=930, males=30)],
        recording=ss.Recording(
            genotyped=ss.Animals(generation=(2, 3, 4, 5), sex="M"), recorded=(2, 3, 4, 5), pedigree_from=1
        ),
        response=model and ss.Response(model, animals=BULLS, **response),
        validation=ss.Forward(test=ss.Animals(generation=5, sex="M")),
    )


def test_the_response_is_the_named_animals_predictions_and_nothing_else():
    model = PBLUP(**KNOWN, reliabilities=True)
    result, direct = guo(model, rescale=True), model.predict(guo(None).data)
    response = result.data.phenotypes.dropna(how="all")
    assert list(response.index) == list(result.data.genotypes.ids[:90])
    np.testing.assert_allclose(response, direct.breeding_values.loc[response.index])
    assert result.shrinkage == pytest.approx(direct.reliabilities.loc[response.index].mean().to_dict())
    reliability = response.corrwith(result.truth.breeding_values) ** 2
    np.testing.assert_allclose(realised(result, "response_reliability"), reliability)
    # 30 daughters alone give 30 / (30 + (4 - h2) / h2) = 0.71; the error of r squared on 90 bulls is about 0.05.
    assert reliability["I"] > 0.71 - 4 * 0.05


def test_masks_are_exact_nested_and_the_same_for_every_model():
    def kept(model, share):
        records = guo(model, missing={"II": share}).data.phenotypes
        assert records["I"].count() == 90
        return set(records["II"].dropna().index)

    few = kept(PBLUP(**KNOWN), 0.9)
    assert len(few) == 9 and few == kept(Spy(), 0.9) and few < kept(Spy(), 0.5)


def test_the_response_never_sees_a_tested_record(seen):
    result = simulate(
        breeding=[ss.Breed("main", generations=2)],
        response=ss.Response(Spy(), animals=(1, 2)),
        validation=ss.Forward(test=2),
    )
    assert list(seen[0].phenotypes.dropna().index) == list(result.data.ids[:200])
    assert list(result.data.phenotypes.dropna().index) == list(ids(result, generation=1))


def test_rescaling_needs_reliabilities():
    with pytest.raises(ss.InputError, match="reliabilities=True"):
        guo(Spy(), rescale=True)


def test_three_herds_under_pedigree_selection():
    """Zhou et al. 2026, Animals 16:359, with a tenth of its effective sizes and herds of 5 x 60."""
    histories = {"A": {0: 100, 95: 20}, "B": {0: 100, 95: 20, 1095: 50}, "C": {0: 20, 95: 100}}
    model = PBLUP(genetic_covariance=0.42, residual_covariance=0.58)
    herd = {"sires": 5, "dams": 60, "litter": 1, "replacement": (0.6, 0.3), "select": model, "depth": 3}
    result = simulate(
        genome=ss.Genome.cattle(centimorgans=271.585),
        founders=ss.Founders.split(
            {name: ss.History(sizes) for name, sizes in histories.items()}, ancestral_size=50, generations_ago=15
        ),
        chip=ss.Chip(500),
        traits=ss.Traits({"y": 0.42}, qtl=100, effects="gamma", variance=0.42, base_generation=1, base_population="A"),
        breeding=[
            step
            for name in histories
            for step in (
                ss.Breed(name, offspring=130, males=10, mating="random"),
                ss.Breed(name, generations=6, training=ss.Animals(population=name), **herd),
            )
        ],
        recording=ss.Recording(genotyped=ss.Animals(generation=range(2, 8), count=40)),
        validation=ss.Forward(test=(6, 7)),
    )
    assert result.data.genotypes.shape == (3 * 6 * 40, 500)
    assert len(parents(result, 7, "dam") & parents(result, 6, "dam")) == 3 * 42
    means = realised(result, "genetic_mean").xs("y", level="trait").unstack()
    assert (means[7] > means[2]).all()
    assert (realised(result, "realised_fst") > 0).all()
    assert "60% of sires and 30% of dams replaced" in result.scenario.describe()
