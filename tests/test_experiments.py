"""The papers' studies, at a tiny size."""

import dataclasses
import runpy
import subprocess
import sys
from pathlib import Path

import simstudy as ss

ROOT = Path(__file__).resolve().parents[1]


def tiny(name):
    file = runpy.run_path(str(ROOT / f"experiments/{name}.py"))
    return file, dataclasses.replace(file["study"], grid=file["study"].grid | file["TINY"], replicates=1)


def test_guo2014(tmp_path):
    file, study = tiny("guo2014")
    cube = file["cube_of"](study, tmp_path, workers=0, quiet=True).squeeze()
    assert not cube.status.isin(["failed", "pending"]).any()
    assert cube.n_train.sel(missing="II", model="two-trait", response="EBV_m").values.tolist() == [150, 15]
    assert cube.model_correlation.sel(missing="none", trait="I").min() > 0.8


def test_guo2014_tables_come_from_the_stored_cube(tmp_path):
    result = subprocess.run([sys.executable, ROOT / "analysis/guo2014.py", tmp_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "guo2014.png").stat().st_size > 10_000
    page = (ROOT / "docs/guo2014.md").read_text(encoding="utf-8")
    assert all(table in page for table in (tmp_path / "guo2014.md").read_text(encoding="utf-8").strip().split("\n\n"))


def test_zhou2026(tmp_path):
    _, study = tiny("zhou2026")
    references = {label: rule for label, rule in study.references.items() if label == "A" or "20% B" in label}
    cube = dataclasses.replace(study, references=references).run(tmp_path, workers=0, quiet=True).squeeze()
    assert not cube.status.isin(["failed", "pending"]).any()
    trained = cube.n_train.sel(model="GBLUP", population="A")
    assert (
        trained.sel(reference="A + 20% B") == trained.sel(reference="A + 20% B at random") > trained.sel(reference="A")
    )
    assert ss.load_arrays(tmp_path, "ld_decay").sizes["population"] == 3


def test_li2024(tmp_path):
    file, study = tiny("li2024")
    cube = dataclasses.replace(study, models=file["models"]("sex", iterations=60)).run(tmp_path, workers=0, quiet=True)
    assert not cube.status.isin(["failed", "pending"]).any()
    assert cube.sizes["fold"] == 5 and cube.predictive_ability.sel(model="mbBayesAB").notnull().all()
