"""Zhou et al. 2026: reference sets chosen by Fst and distance, with A alone and random donors as controls.

simstudy run experiments/zhou2026.py --out results/zhou2026
"""

import simstudy as ss
from simstudy.models import GBLUP, SSGBLUP, WGBLUP

references = {"A": ss.reference.Only("A")}
for donor in "BC":
    for percent in (10, 15, 20):
        choice = {"target": "A", "donors": donor, "share": percent / 100}
        references[f"A + {percent}% {donor}"] = ss.reference.Closest(**choice)
        references[f"{percent}% {donor}"] = ss.reference.Closest(**choice, with_target=False)
        references[f"A + {percent}% {donor} at random"] = ss.reference.RandomDonors(**choice)

study = ss.Study(
    "zhou2026",
    grid={"selection": [10, 100]},
    models={"GBLUP": GBLUP(), "ssGBLUP": SSGBLUP(variances_from=GBLUP()), "wGBLUP": WGBLUP()},
    references=references,
    keep=["pca", "ld_decay", "marker_fst"],
    replicates=5,
    seed=2026,
)
TINY = {"selection": 6, "scale": 0.04, "markers": 300, "qtl": 50, "split": 10}
