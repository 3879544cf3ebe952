"""Li et al. 2024: mbBayesAB's priors and blocks against three GBLUPs, in the paper's full design.

    simstudy plan experiments/li2024.py --time
    simstudy run experiments/li2024.py --out results/li2024

To use your own two breeds instead of the simulated ones, set GENOTYPES (a PLINK prefix, with the breed as family id),
PHENOTYPES and TRAITS (names, with commas between) in the environment.
"""

import os
from functools import partial

import simstudy as ss
from simstudy.models import GBLUP, MbBayesAB

BREEDS = 2


def models(fixed=(), iterations=30_000):
    bayes = partial(MbBayesAB, iterations=iterations, burn_in=iterations * 2 // 3, thin=10, fixed=fixed)
    return {
        "w-GBLUP": GBLUP(populations="within", fixed=fixed),
        "b-GBLUP": GBLUP(fixed=fixed),
        "u-GBLUP": GBLUP(populations="correlated", fixed=fixed),
        "mbBayesAB": bayes(),
        **{f"scale {label}": bayes(scale=scale) for label, scale in {"I": 1, "df I": "df", "0.01 I": 0.01}.items()},
        **{f"df p + {extra}": bayes(df=BREEDS + extra) for extra in (0, 2, 3, 4, 98)},
        **{prior: bayes(prior=prior) for prior in ("HIW-IG", "HIW-WI")},
        **{f"block {size}": bayes(block=size, df=BREEDS + 3) for size in (1, 25, 50, 200, "genome")},
    }


if "GENOTYPES" in os.environ:
    data = ss.read_data(
        genotypes=os.environ["GENOTYPES"],
        phenotypes=os.environ["PHENOTYPES"],
        traits=os.environ["TRAITS"].split(","),
        population="FID",
        min_call_rate=0.95,
        min_maf=0.01,
    )
    scenario, grid, fixed = ss.Observed(data, validation=ss.KFold(5, correct=GBLUP(populations="within"))), {}, ()
else:
    scenario, grid, fixed = "li2024", {"species": ["pigs", "cattle"]}, "sex"

study = ss.Study(
    scenario,
    grid=grid,
    models=models(fixed),
    keep=["pca", "ld_decay", "ld_consistency", "block_correlations"],
    replicates=10,
    seed=2024,
)
TINY = {"species": "pigs", "scale": 0.15, "markers": 300}
