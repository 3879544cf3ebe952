"""Guo et al. 2014: single- against two-trait GBLUP on bulls' EBVs.

    python experiments/guo2014.py

runs or resumes the study in results/guo2014, and stores its cube as experiments/results/guo2014.nc.
"""

from pathlib import Path

import xarray as xr

import simstudy as ss
from simstudy.models import GBLUP

study = ss.Study(
    "guo2014",
    grid={"response": ["EBV_s", "EBV_m"], "missing": ["none", "I", "II"]},
    models={"single-trait": GBLUP(), "two-trait": GBLUP(traits="joint")},
    keep="predictions",
    replicates=10,
    seed=2014,
)
TINY = {"sires": 50, "dams": 500, "markers": 200}


def cube_of(study, folder, **options):
    """The cube, with the correlation between the two models' predictions that the Hotelling-Williams test needs."""
    cube = study.run(folder, **options)
    single, joint = ss.load_arrays(folder, "predictions").transpose("model", ...)
    return cube.assign(model_correlation=xr.corr(single, joint, "id").expand_dims(population=cube.population))


if __name__ == "__main__":
    ss.save(cube_of(study, "results/guo2014"), Path(__file__).parent / "results/guo2014.nc")
