"""Cubes made by hand, and small studies, for the tests of statistics, tables, figures and the report."""

import numpy as np
import pandas as pd
import xarray as xr

import simstudy as ss

AWKWARD = ["<b>", "=1+1", "$x$", "a_b%", r"_\frac{|*#&"]


def cube_of(values, **labels):
    """The last axis is the replicate, and a NaN is a failed cell."""
    values = np.asarray(values, float)
    labels["replicate"] = list(range(values.shape[-1]))
    status = np.where(np.isnan(values), "failed", "ok").astype(object)
    return xr.Dataset({"accuracy": (list(labels), values), "status": (list(labels), status)}, labels)


def noise(seed=1, replicates=4, **labels):
    shape = [*map(len, labels.values()), replicates]
    return cube_of(np.random.default_rng(seed).normal(0.5, 0.05, shape), **labels)


class Guess:
    """Predicts at random and returns one array. With `fails`, it raises on about half of its cells."""

    def __init__(self, fails=False):
        self.fails = fails

    def predict(self, data, rng):
        if self.fails and rng.random() < 0.5:
            raise ValueError("<script>document.title = 'ran'</script>")
        values = pd.DataFrame(rng.normal(size=data.phenotypes.shape), data.ids, data.phenotypes.columns)
        return ss.Prediction(values)


def two_herds(h2=0.3, rg=0.8, tested=True):
    return ss.Scenario(
        genome=ss.Genome.uniform(chromosomes=2, centimorgans=20),
        founders=ss.Founders.split({"west": 30, "east": 40}, ancestral_size=40, generations_ago=20),
        chip=ss.Chip(markers=100),
        traits=ss.Traits({"gain": h2}, qtl=20, population_correlation=rg),
        breeding=[ss.Breed(name, generations=2, offspring=30, mating="random") for name in ("west", "east")],
        validation=ss.Forward(test=2) if tested else None,
    )


def run(folder, scenario=two_herds, **options):
    return ss.Study(scenario, **options).run(folder, workers=0, quiet=True)
