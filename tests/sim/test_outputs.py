"""Tree sequences and files."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import tskit
from sim_designs import simulate

import simstudy as ss

SPLIT = ss.Founders.split({"A": 20, "B": 20}, ancestral_size=40, generations_ago=10)
STEPS = [
    ss.Breed("A", generations=3, sires=3, dams=8, select="phenotype", replacement=(0.5, 0.5)),
    ss.Breed("F1", source="A", dam_source="B"),
    ss.DoubledHaploids("lines", source="F1"),
]
MAP = pd.DataFrame({"chromosome": [1, 1, 1, "X"], "position": [1e6, 5e6, 6e6, 3e6], "centimorgans": [40, 40, 90, 20]})


@pytest.mark.parametrize("genome", [ss.Genome.from_lengths([80, 30, 5]), ss.Genome.from_map(MAP)], ids=["even", "map"])
@pytest.mark.parametrize(
    "founders", [SPLIT, SPLIT.drift(3), ss.Founders.equilibrium({"A": 20, "B": 20})], ids=["split", "drift", "LE"]
)
def test_genotypes_decoded_from_the_saved_trees_are_the_simulators(genome, founders, tmp_path):
    result = simulate(genome=genome, founders=founders, chip=ss.Chip(300, include_qtl=True), breeding=STEPS)
    result.tree_sequence().dump(tmp_path / "all.trees")
    trees = tskit.load(tmp_path / "all.trees")
    alleles = trees.genotype_matrix(alleles=("0", "1"), isolated_as_missing=False).T
    np.testing.assert_array_equal(alleles[::2] + alleles[1::2], result.data.genotypes.dosages())
    assert [individual.metadata["id"] for individual in trees.individuals()] == list(result.data.ids)
    if founders is SPLIT:
        assert all(tree.num_roots == 1 for tree in trees.trees())
        assert trees.num_mutations == trees.num_sites


def test_one_generation_of_saved_trees_can_found_another_scenario():
    genome = ss.Genome.from_lengths([30])
    first = simulate(genome=genome, chip=ss.Chip(100, include_qtl=True), breeding=[ss.Breed("main")])
    trees = first.tree_sequence()
    with pytest.raises(ss.InputError, match="different ages"):
        ss.Founders.from_trees(trees)
    founders = ss.Founders.from_trees(trees.simplify(trees.samples(time=0)))
    second = simulate(genome=genome, founders=founders, chip=ss.Chip(100, include_qtl=True))
    np.testing.assert_array_equal(second.data.genotypes.dosages(), first.data.genotypes.dosages()[100:])


def test_written_files_read_back(tmp_path):
    recording = ss.Recording(genotyped=2, missing_calls=0.05, missing=0.2)
    result = simulate(chip=ss.Chip(90), breeding=[ss.Breed("main", generations=2)], recording=recording)
    result.write(tmp_path)
    files = {part: tmp_path / f"{part}.csv" for part in ("phenotypes", "pedigree")}
    data = ss.read_data(genotypes=tmp_path / "genotypes.bed", traits=["y"], **files)
    np.testing.assert_array_equal(data.genotypes.dosages(), result.data.genotypes.dosages(data.genotypes.ids))
    np.testing.assert_allclose(data.phenotypes.loc[result.data.ids], result.data.phenotypes)
    assert data.pedigree.loc[result.data.ids].equals(result.data.pedigree)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "truth.csv", index_col="id"), result.truth.breeding_values)


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="PLINK 1.9 is not installed")
def test_plink_reads_the_same_dosages(tmp_path):
    result = simulate(chip=ss.Chip(90), breeding=[ss.Breed("main")], recording=ss.Recording(missing_calls=0.05))
    result.write(tmp_path)
    command = "plink1.9 --bfile genotypes --keep-allele-order --recode A --memory 256 --threads 1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    theirs = pd.read_csv(tmp_path / "plink.raw", sep=" ").iloc[:, 6:]
    np.testing.assert_array_equal(theirs, result.data.genotypes.dosages())


def test_the_methods_paragraph_names_effects_and_each_side_of_a_cross():
    text = ss.Scenario(
        genome=ss.Genome.uniform(chromosomes=1),
        founders=ss.Founders.equilibrium({"A": 10, "B": 10}),
        traits=ss.Traits({"litter": 0.1}, sex={"litter": "F"}, fixed={"herd": ss.Effect(levels=6), "sex": {"M": 2}}),
        breeding=ss.Breed("F1", source="A", dam_source="B"),
    ).describe()
    for words in (
        "Only females had litter",
        "herd (6 classes, SD 1)",
        "sex (2 in M)",
        "sires from A and the dams from B",
    ):
        assert words in text


def test_a_trait_recorded_on_the_wrong_sex_is_refused():
    with pytest.raises(ss.InputError, match="'milk' is recorded on sex 'M', but only 'F' has it"):
        ss.Scenario(
            genome=ss.Genome.uniform(chromosomes=1),
            founders=ss.Founders.equilibrium(10),
            traits=ss.Traits({"milk": 0.3}, sex={"milk": "F"}),
            recording=ss.Recording(recorded={"milk": ss.Animals(sex="M")}),
        )
