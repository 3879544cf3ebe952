"""The scenario one_population as a study without simstudy: python by_hand.py rrBLUP|BGLR

It is what a careful user would write: a replicate's animals, and one R process, serve all its heritabilities.
"""

import subprocess
import sys
from pathlib import Path

import msprime
import numpy as np

HERITABILITIES, REPLICATES = (0.1, 0.2, 0.3, 0.5), 5
CHROMOSOMES, MARKERS, QTL, FOUNDERS, SIZE, GENERATIONS = 10, 500, 50, 100, 500, 4  # sites are per chromosome


def founders(rng):
    """One chromosome's positions in morgans, and haplotypes as founders x 2 x sites, with the QTL first."""
    seed = rng.integers(1, 2**31)
    trees = msprime.sim_ancestry(
        FOUNDERS, population_size=FOUNDERS, sequence_length=1e8, recombination_rate=1e-8, random_seed=seed
    )
    trees = msprime.sim_mutations(trees, 8e-9, model="binary", random_seed=seed)
    calls = trees.genotype_matrix().astype(np.int8)
    minor = 0.5 - np.abs(calls.mean(axis=1) - 0.5)
    qtl = rng.choice(np.flatnonzero(minor >= 0.01), QTL, replace=False)
    sites = np.r_[qtl, rng.choice(np.setdiff1d(np.flatnonzero(minor >= 0.05), qtl), MARKERS, replace=False)]
    return trees.sites_position[sites] / 1e8, calls[sites].T.reshape(FOUNDERS, 2, -1)


def gametes(rng, morgans, parents):
    crossovers = np.cumsum(rng.exponential(size=(len(parents), 10)), axis=1)
    strand = ((crossovers[:, :, None] < morgans).sum(axis=1) + rng.integers(0, 2, (len(parents), 1))) % 2
    return np.where(strand, parents[:, 1], parents[:, 0])


def animals(rng):
    """Everyone's dosages, individuals x chromosomes x sites."""
    positions, genomes = zip(*(founders(rng) for _ in range(CHROMOSOMES)), strict=True)
    generations = [np.stack(genomes, axis=1)]
    for _ in range(GENERATIONS):
        last = generations[-1]
        sides = [last[2 * rng.integers(0, len(last) // 2, SIZE) + sex] for sex in (0, 1)]
        strands = [[gametes(rng, place, side[:, c]) for side in sides] for c, place in enumerate(positions)]
        generations.append(np.transpose(strands, (2, 0, 1, 3)))
    return np.concatenate(generations).sum(axis=2, dtype=np.int8)


with Path("accuracy.csv").open("w") as out:
    for replicate in range(REPLICATES):
        rng = np.random.default_rng(replicate)
        dosages = animals(rng)
        true = dosages[:, :, :QTL].reshape(len(dosages), -1) @ rng.normal(size=CHROMOSOMES * QTL)
        true /= true[:FOUNDERS].std()
        records = true[:, None] + rng.normal(size=(len(true), 1)) * np.sqrt(1 / np.array(HERITABILITIES) - 1)
        np.savetxt("records.txt", records[:-SIZE])
        dosages[:, :, QTL:].tofile("markers.bin")
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), sys.argv[1], str(len(true))], check=True)
        for h2, predicted in zip(HERITABILITIES, np.loadtxt("predictions.txt").T, strict=True):
            print(replicate, h2, np.corrcoef(true[-SIZE:], predicted)[0, 1], sep=",", file=out)
