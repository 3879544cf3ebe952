"""How should 600 plots be spread over doubled-haploid lines and four environments? Needs scikit-learn."""

from sklearn.ensemble import RandomForestRegressor

import simstudy as ss
from simstudy.models import GBLUP, Regressor


def wheat(plots_per_line, rg, size=1.0):
    plots = round(600 * size)
    return ss.Scenario(
        genome=ss.Genome.uniform(chromosomes=21, centimorgans=150),
        founders=ss.Founders.single(30, name="parents"),
        chip=ss.Chip(markers=2000),
        traits=ss.Traits({f"site{k}": 0.3 for k in (1, 2, 3, 4)}, qtl=300, correlation=rg, base_generation=1),
        breeding=[
            ss.DoubledHaploids("parents"),
            ss.Cross("F1", source="parents", parents=8, crosses=10),
            ss.DoubledHaploids("lines", source="F1", offspring=plots // plots_per_line),  # generation 3: the trial
            ss.DoubledHaploids("lines", source="F1", offspring=plots // 3),  # generation 4: their untested sibs
        ],
        recording=ss.Recording(genotyped=(3, 4), recorded=3, traits_each=plots_per_line, pedigree_from=3),
        validation=ss.Forward(test=4),
    )


study = ss.Study(
    wheat,
    grid={"plots_per_line": [1, 2, 4], "rg": [0.4, 0.8]},
    models={
        "GBLUP": GBLUP(),
        "joint GBLUP": GBLUP(traits="joint"),
        "forest": Regressor(RandomForestRegressor(200, max_features=0.1, min_samples_leaf=3)),
    },
    replicates=20,
    seed=2027,
)
