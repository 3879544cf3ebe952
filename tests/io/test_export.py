"""What a simulation writes is read back unchanged, by us and by PLINK."""

import shutil
import subprocess

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import simstudy as ss
from simstudy.io.export import to_csv, write_dataset
from simstudy.io.genotypes import read_genotypes


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    scenario = ss.catalog.get("two_breeds")(local=21, large=22, chromosomes=2, markers=70, qtl=10)
    simulation, folder = ss.simulate(scenario, seed=1), tmp_path_factory.mktemp("written")
    simulation.write(folder)
    return simulation.data, folder


def test_read_back(written):
    data, folder = written
    files = {name: folder / f"{name}.csv" for name in ("phenotypes", "pedigree")}
    back = ss.read_data(genotypes=folder / "genotypes", **files, traits=data.traits)
    assert_array_equal(back.genotypes.dosages(data.genotypes.ids), data.genotypes.dosages())
    assert_array_equal(back.phenotypes.loc[data.ids], data.phenotypes)
    assert back.pedigree.loc[data.ids].equals(data.pedigree)
    columns = ["population", "sex", "generation"]
    assert back.individuals.loc[data.ids, columns].astype(str).equals(data.individuals[columns].astype(str))


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="PLINK 1.9 is not installed")
@pytest.mark.parametrize(("recode", "suffix"), [(["A"], "raw"), (["vcf-iid"], "vcf"), ([], "ped")])
def test_plink_reads_our_files_and_we_read_its(written, tmp_path, recode, suffix):
    data, folder = written
    command = ["plink1.9", "--bfile", folder / "genotypes", "--keep-allele-order", "--memory", "200", "--recode"]
    subprocess.run([*command, *recode, "--out", tmp_path / "g"], check=True, capture_output=True)
    back = read_genotypes([tmp_path / f"g.{suffix}"]).genotypes
    if suffix == "ped":  # which does not say which allele is counted
        ours = read_genotypes([folder / "genotypes.bed"]).genotypes
        back = back.flip(
            (back.markers["counted"] != ours.markers["counted"]).to_numpy()
            & (back.markers["other"] != ours.markers["other"]).to_numpy()
        )
    assert_array_equal(back.dosages(data.genotypes.ids), data.genotypes.dosages())


def test_other_data_are_not_replaced(written):
    data, folder = written
    before = (folder / "phenotypes.csv").read_bytes()
    write_dataset(data, folder)
    with pytest.raises(ss.InputError, match="already holds other data in 'phenotypes.csv'"):
        write_dataset(data.view(records=data.phenotypes + 1), folder)
    assert (folder / "phenotypes.csv").read_bytes() == before


def test_text_is_not_written_as_a_formula():
    assert to_csv(pd.DataFrame({"label": ["=1+1", "-1.5", "a"]})) == "label\n'=1+1\n-1.5\na\n"
