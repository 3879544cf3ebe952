"""A purebred or a crossbred reference for long-term crossbred gain under dominance?"""

import simstudy as ss
from simstudy.models import GBLUP


def pigs(records, dominance, size=1.0):
    piglets = round(300 * size)
    boars = max(2, piglets // 30)
    steps = [ss.Breed(line, offspring=piglets, mating="random") for line in ("A", "B")]
    for _ in range(10):
        # Either reference holds equally many records: one from each purebred, or twice as many crossbreds.
        steps.append(ss.Breed("cross", source="A", dam_source="B", offspring=2 * piglets))
        for line in ("A", "B"):
            training = ss.Animals(population="cross" if records == "crossbred" else line)
            choice = {"select": GBLUP(), "training": training, "depth": 2} if len(steps) > 5 else {}
            steps.append(ss.Breed(line, sires=boars, dams=piglets // 5, offspring=piglets, **choice))
    return ss.Scenario(
        genome=ss.Genome.uniform(chromosomes=18, centimorgans=100),
        founders=ss.Founders.split({"A": 100, "B": 100}, ancestral_size=100, generations_ago=50),
        chip=ss.Chip(markers=5000),
        traits=ss.Traits({"gain": 0.25}, qtl=500, dominance=dominance, dominance_sd=dominance / 2),
        breeding=steps,
    )


# No models are compared: the answer is the crossbreds' genetic_mean by generation.
study = ss.Study(
    pigs,
    grid={"records": ["purebred", "crossbred"], "dominance": [0.0, 0.5, 1.0]},
    replicates=20,
    seed=2027,
)
