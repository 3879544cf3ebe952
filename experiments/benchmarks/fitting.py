"""Relationships and mixed models. Beside a peer, both sides start from the same PLINK files."""

import dataclasses
import re
import shutil

import numpy as np
import pandas as pd
from timing import herd, peak, program, report, scratch, timed

import simstudy as ss
from simstudy.data.cache import stages
from simstudy.models import GBLUP, PBLUP, SSGBLUP, genomic_relationship

TWO = ss.Traits({"y": 0.3, "z": 0.1}, correlation=0.5)


def written(simulation):
    folder = scratch()
    simulation.write(folder)
    return folder


def read(folder, traits="y"):
    return ss.read_data(genotypes=folder / "genotypes.bed", phenotypes=folder / "phenotypes.csv", traits=traits)


def janusx(arguments, folder, tiny):
    """Its time less that of the same command on a tiny input, since ours leaves out starting Python too."""
    if not shutil.which("jx"):
        return {}
    command = ["jx", *arguments, "-bfile", "genotypes", "-t", 1, "-maf", 0, "-o", "jx"]
    start = min(program(command, tiny, 2))
    return {"JanusX": [seconds - start for seconds in program(command, folder, 3)]}


def relationship():
    tiny, folder = written(herd({"a": 150}, 600)), written(herd({"a": 3000}, 50_000))
    gaps = written(herd({"a": 3000}, 50_000, missing_calls=0.01))
    genomic_relationship(read(gaps))
    ours, matrix = timed(lambda: genomic_relationship(read(folder)), 5)
    peers = janusx(["grm"], folder, tiny)
    report("Relationship matrix from files, 3,000 x 50k", ours, **peers)
    if peers:
        print(f"    largest difference {np.abs(np.load(next(folder.glob('jx/*.npy'))) - matrix.to_numpy()).max():.1e}")
    complete, incomplete = (
        timed(lambda data=data: genomic_relationship(data), 5)[0] for data in (read(folder), read(gaps))
    )
    report("The matrix alone", complete, with_one_call_in_100_missing=incomplete)


def gblup():
    tiny, folder = written(herd({"a": 150}, 600)), written(herd({"a": 3000}, 50_000))
    for each in (tiny, folder):
        table = pd.read_csv(each / "phenotypes.csv")
        table.loc[len(table) - 20 :, "y"] = np.nan  # JanusX predicts those who have no record
        table[["id", "y"]].to_csv(each / "phenotypes.csv", index=False, na_rep="NA")
    GBLUP().predict(read(tiny))
    ours, prediction = timed(lambda: GBLUP().predict(read(folder)))
    peers = janusx(["gs", "-BLUP", "-p", "phenotypes.csv"], folder, tiny)
    report("GBLUP with REML from files, 3,000 x 50k", ours, **peers)
    if peers:
        theirs = pd.read_csv(next(folder.glob("jx/*.gebv.tsv")), sep="\t", index_col=0).iloc[:, -1].rename(str)
        print(f"    predictions correlate {theirs.corr(prediction.breeding_values['y']):.5f}")


def two_traits():
    simulation, model = herd({"a": 3000}, 5000, traits=TWO), GBLUP(traits="joint")
    folder = written(simulation)
    model.predict(herd({"a": 150}, 600, traits=TWO, missing={"z": 0.9}).data)
    ours, prediction = timed(lambda: model.predict(read(folder, ["y", "z"])))
    peers = {}
    if shutil.which("gemma"):
        fam = pd.read_csv(folder / "genotypes.fam", sep="\t", header=None).iloc[:, :5]
        records = simulation.data.phenotypes.reset_index(drop=True)
        fam.join(records).to_csv(folder / "genotypes.fam", sep="\t", header=False, index=False)
        (folder / "one.txt").write_text("snp1\n")
        base = ["gemma", "-bfile", "genotypes", "-maf", 0]
        matrix = program([*base, "-gk", 1], folder, 2)
        fit = program([*base, "-k", "output/result.cXX.txt", "-lmm", 1, "-n", 1, 2, "-snps", "one.txt"], folder, 2)
        peers = {"GEMMA": list(np.add(matrix, fit))}
    report("Two-trait REML from files, 3,000 x 5k", ours, **peers)
    if peers:
        text = (folder / "output/result.log.txt").read_text().partition("REMLE estimate for Ve")[2]
        theirs = [float(number) for number in re.findall(r"-?\d+\.\d+", text)[:3]]
        mine = prediction.residual_covariance.to_numpy()[np.tril_indices(2)]
        print(f"    residual covariances {mine.round(4)} against {theirs}")
    data = herd({"a": 3000}, 5000, traits=TWO, missing={"z": 0.9}).data
    report(
        "The same with 90% of one trait missing (sommer: 110 s, not measured in this run)",
        timed(lambda: model.predict(data))[0],
    )


def pedigree():
    guo = ss.catalog.get("guo2014")
    small, data = (
        ss.simulate(dataclasses.replace(guo(**size), response=None), seed=1).data
        for size in ({"sires": 50, "dams": 3000}, {})
    )
    PBLUP(traits="joint").predict(small)
    known = PBLUP(traits="joint", genetic_covariance=[[1, 0.5], [0.5, 1]], residual_covariance={"I": 7 / 3, "II": 19})
    forget = lambda: (stages.clear(), [vars(data.parents).pop(n, None) for n in ("inbreeding", "mendelian_variances")])  # noqa: E731
    report(
        "Two-trait pedigree BLUP, a million animals, known variances", timed(lambda: known.predict(data), 3, forget)[0]
    )
    report("The same with REML", timed(lambda: PBLUP(traits="joint").predict(data), 1, forget)[0])


def single_step():
    model = SSGBLUP(genetic_covariance=1, residual_covariance=7 / 3)
    model.predict(herd({"a": 1500}, 600, genotyped=ss.Animals(share=0.1)).data)
    data = herd({"a": 100_000}, 50_000, generations=5, genotyped=ss.Animals(share=0.05)).data
    report("Single-step, 100,000 animals, 5,000 genotyped at 50k", timed(lambda: model.predict(data), 2)[0])


def large_gblup():
    data = herd({"a": 20_000}, 50_000, generations=4).data
    report("GBLUP with REML, 20,000 x 50k", timed(lambda: GBLUP().predict(data), 1)[0])


def reading():
    folder = written(herd({"a": 5000, "b": 5000}, 50_000, generations=4))
    seconds, data = timed(lambda: read(folder))
    report("Reading a bed file, 10,000 x 50k", seconds)
    code = "import simstudy as ss; ss.read_data(genotypes='genotypes.bed', phenotypes='phenotypes.csv', traits='y')"
    print(f"    reading alone peaks at {peak(code, folder):.0f} MB")
    rule = ss.reference.Closest(target="a", donors="b", share=0.1)
    report("Fst and the distance screen", timed(lambda: rule(data, data.targets, None))[0])


ROWS = {row.__name__: row for row in (relationship, gblup, two_traits, pedigree, single_step, large_gblup, reading)}
