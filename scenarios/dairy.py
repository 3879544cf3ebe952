"""Is single-step biased under genomic selection with selective genotyping, and does LR validation see it?"""

import simstudy as ss
from simstudy.models import PBLUP, SSGBLUP

KNOWN = {"genetic_covariance": 1.0, "residual_covariance": 0.7 / 0.3}


def dairy(selection, cows, size=1.0):
    calves = round(1600 * size)
    herd = {"sires": max(2, calves // 80), "dams": calves // 2, "offspring": calves, "replacement": (0.6, 0.3)}
    return ss.Scenario(
        genome=ss.Genome.uniform(chromosomes=10, centimorgans=100),
        founders=ss.Founders.single(100),
        chip=ss.Chip(markers=5000),
        traits=ss.Traits({"milk": 0.3}, qtl=500, sex={"milk": "F"}, base_generation=1),
        breeding=[
            ss.Breed("main", offspring=calves, mating="random"),
            ss.Breed("main", generations=3, select=PBLUP(**KNOWN), candidate_records=False, **herd),  # the burn-in
            ss.Breed("main", generations=4, select=selection, candidate_records=False, **herd),
        ],
        recording=ss.Recording(
            genotyped=[
                ss.Animals(generation=range(4, 9), sex="M", share=0.4),
                ss.Animals(generation=range(3, 8), sex="F", share=0.25, best=cows),
            ],
            pedigree_from=1,
        ),
        validation=ss.Forward(test=ss.Animals(generation=7, sex="M"), lr=True),
    )


models = {"pedigree": PBLUP(**KNOWN), "single-step": SSGBLUP(**KNOWN), "untuned": SSGBLUP(tune=False, **KNOWN)}
grid = {
    "selection": {"pedigree": models["pedigree"], "genomic": models["single-step"]},
    "cows": {"random": None, "best": "milk"},
}
study = ss.Study(dairy, grid=grid, models=models, replicates=20, seed=2027)
