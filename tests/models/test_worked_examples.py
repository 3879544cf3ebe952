"""Published examples, through the public API. Each file in the data folder names its source."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import simstudy as ss
from simstudy.models import GBLUP, PBLUP, SSGBLUP, genomic_relationship, pedigree_relationship, single_step_relationship


@pytest.fixture
def example(shared):
    def load(name):
        content = json.loads((shared / "worked" / f"{name}.json").read_text())
        given = content["inputs"]
        kinds = {"sex": lambda code: "MF"[code - 1], "hys": str, "weight": float}
        columns = {name: list(map(kind, given[name])) for name, kind in kinds.items() if name in given}
        pedigree = pd.DataFrame({side: given[side] for side in ("sire", "dam") if side in given})
        data = ss.Dataset(
            phenotypes=pd.DataFrame(given.get("Y", given.get("y")), given["id"], dtype=float),
            individuals=pd.DataFrame(columns, given["id"]),
            pedigree=pedigree.set_axis(pedigree.index + 1) if len(pedigree) else None,
            genotypes=pd.DataFrame(given["M"], given["genotyped"]) if "M" in given else None,
        )
        known = {
            "genetic_covariance": given.get("G0", given.get("var_a")),
            "residual_covariance": given.get("R0", given.get("var_e")),
        }
        return SimpleNamespace(data=data, known=known, given=given, atol=content["tolerance"], **content["expected"])

    return load


def in_order(table):
    return table.sort_index(key=lambda ids: ids.astype(int)).to_numpy().squeeze()


def class_means(case, prediction, column):
    means = prediction.fixed_part.groupby(case.data.individuals[column]).mean().sort_index(ascending=column != "sex")
    return means.unstack().dropna()


def test_animal_model(example):
    case = example("mrode_3_1_animal_model")
    fit = PBLUP(fixed="sex", reliabilities=True, **case.known).predict(case.data)
    assert_allclose(in_order(fit.breeding_values), case.ebv, atol=case.atol)
    assert_allclose(class_means(case, fit, "sex"), case.sex, atol=case.atol)
    assert_allclose(np.sqrt(20 * (1 - in_order(fit.reliabilities))), case.sep, atol=case.atol)
    assert_allclose(fit.fixed_effects["0"][["mean", "sex=M"]], [case.sex[1], case.sex[0] - case.sex[1]], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "column"),
    [("mrode_5_1_two_trait", "sex"), ("mrode_5_2_two_trait_missing", "sex"), ("mrode_5_4_disjoint_traits", "hys")],
)
def test_two_traits(example, name, column):
    case = example(name)
    fit = PBLUP(traits="joint", fixed=column, reliabilities=True, **case.known).predict(case.data)
    assert_allclose(in_order(fit.breeding_values), case.ebv, atol=case.atol)
    assert_allclose(class_means(case, fit, column), case.fixed, atol=case.atol)
    if hasattr(case, "reliability"):
        assert_allclose(in_order(fit.reliabilities), case.reliability, atol=case.atol)


def test_snp_blup(example):
    case = example("mrode_11_2_snp_blup")
    genetic = case.given["var_snp"] * case.sum2pq
    fit = GBLUP(genetic_covariance=genetic, residual_covariance=245, marker_effects=True).predict(case.data)
    assert_allclose(fit.marker_effects["0"], case.snp, atol=case.atol)
    assert_allclose(fit.fixed_effects, case.mu, atol=case.atol)


def test_gblup(example):
    case = example("mrode_11_3_gblup")
    fit = GBLUP(**case.known).predict(case.data)
    assert_allclose(genomic_relationship(case.data)["13"], case.G_first_column, atol=case.atol)
    # The book adds 0.01 to G's diagonal in order to invert it.
    assert_allclose(in_order(fit.breeding_values), case.gebv, atol=0.01)
    assert_allclose(fit.fixed_effects, case.mu, atol=0.01)


def test_weighted_single_step(example):
    case = example("mrode_11_6_ssgblup_blupf90")
    fit = SSGBLUP(tune=False, weights="weight", **case.known).predict(case.data)
    assert_allclose(in_order(fit.breeding_values), case.ebv, atol=case.atol)
    assert_allclose(fit.fixed_effects, case.mu, atol=case.atol)


def test_tuned_single_step(example):
    case = example("mrode4_12_1_ssgblup_tuned")
    assert_allclose(in_order(SSGBLUP(**case.known).predict(case.data).breeding_values), case.ebv, atol=case.atol)
    ids = case.data.genotypes.ids
    blended = 0.95 * genomic_relationship(case.data, ids) + 0.05 * pedigree_relationship(case.data, ids)
    line = np.polyfit(blended.stack(), single_step_relationship(case.data, ids).stack(), 1)
    assert_allclose(line[::-1], case.a_b, atol=case.atol)


def test_average_information_reml(example):
    case = example("mrode4_17_7_aireml")
    table = PBLUP(fixed="sex").predict(case.data).variance_components.loc[["residual", "genetic"]]
    assert_allclose(table["estimate"], case.estimate, atol=case.atol)
    assert_allclose(table["se"], np.sqrt(np.diag(case.AI_inverse)), atol=case.atol)


def test_globulus_with_a_random_effect(shared):
    case = json.loads((shared / "worked" / "globulus_reml.json").read_text())
    trees = pd.read_csv(shared / "globulus_breedr" / "globulus.csv", index_col="self")
    pedigree = trees[["dad", "mum"]].set_axis(["sire", "dam"], axis=1)
    fit = PBLUP(random="gg").predict(
        ss.Dataset(phenotypes=trees["phe_X"], pedigree=pedigree, individuals=trees[["gg"]])
    )
    table = fit.variance_components.loc[["gg", "genetic", "residual"]]
    assert fit.status == "ok"
    assert_allclose(table["estimate"], case["expected"]["variances"], atol=case["tolerance"])
    assert_allclose(table["se"], case["expected"]["se"], atol=case["tolerance"])
    assert_allclose(fit.fixed_effects, case["expected"]["mu"], atol=case["tolerance"])
