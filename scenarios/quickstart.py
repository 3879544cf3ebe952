"""When does a large second breed help a small one?"""

import simstudy as ss
from simstudy.models import GBLUP

study = ss.Study(
    "two_breeds",
    grid={"h2": [0.1, 0.4], "rg": [0.4, 1.0]},  # rg: the correlation of QTL effects between the breeds
    models={"within": GBLUP(populations="within"), "pooled": GBLUP()},
    replicates=5,
    seed=2027,
)
