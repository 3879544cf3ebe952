"""Who is recorded, and every kind of mistake."""

import numpy as np
import pytest
from sim_designs import assert_share, ids, parents, simulate

import simstudy as ss


def recorded(**options):
    return simulate(
        chip=ss.Chip(150),
        traits=ss.Traits({"a": 0.3, "b": 0.3, "c": 0.3}, qtl=30),
        breeding=[ss.Breed("main", generations=2, sires=10, dams=50, offspring=1500)],
        recording=ss.Recording(**options),
    )


def test_groups_decide_who_is_genotyped_and_recorded():
    groups = [ss.Animals(generation=1, sex="M"), ss.Animals(generation=2, share=0.1, best="b")]
    result = recorded(genotyped=groups, recorded={"a": ss.Animals(sex="F", count=20), "c": 2})
    records = result.data.phenotypes
    best = records.loc[ids(result, generation=2), "b"].nlargest(150).index
    assert set(result.data.genotypes.ids) == {*ids(result, generation=1, sex="M"), *best}
    assert records.count().to_dict() == {"a": 60, "b": 3100, "c": 1500}
    assert records.loc[ids(result, sex="M"), "a"].isna().all()
    np.testing.assert_array_equal(
        result.data.genotypes.dosages(), recorded().data.genotypes.dosages(result.data.genotypes.ids)
    )


def test_records_go_missing_independently_by_trait_and_the_rest_stay():
    records = recorded(missing={"a": 0.2, "b": 0.6}).data.phenotypes
    lost = records.isna()
    for hits, share in [(lost["a"], 0.2), (lost["b"], 0.6), (lost["c"], 0), (lost["a"] & lost["b"], 0.12)]:
        assert_share(hits, share)
    assert records.equals(recorded().data.phenotypes.mask(lost))


@pytest.mark.parametrize("each", [1, 2, 3])
def test_sparse_testing_is_balanced(each):
    result = recorded(traits_each=each)
    records = result.data.phenotypes.loc[ids(result, generation=2)]
    assert (records.count(axis=1) == each).all() and (records.count() == 500 * each).all()


@pytest.mark.parametrize("rate", [0.02, 0.5, 1])
def test_missing_calls(rate):
    clean, dirty = recorded().data.genotypes.dosages(), recorded(missing_calls=rate).data.genotypes.dosages()
    for part in (dirty, dirty[:, 0], dirty[:, -1], dirty[:100], dirty[clean == 1]):
        assert_share(np.isnan(part), rate)
    assert ((dirty == clean) | np.isnan(dirty)).all()


def test_genotyping_errors_move_a_call_by_one_allele_and_leave_the_truth():
    first, second = recorded(), recorded(genotyping_errors=0.05, missing_calls=0.05)
    clean, dirty = first.data.genotypes.dosages(), second.data.genotypes.dosages()
    for true, chances in enumerate([(0.95, 0.05, 0), (0.025, 0.95, 0.025), (0, 0.05, 0.95)]):
        for call, chance in enumerate(chances):
            assert_share(dirty[(clean == true) & ~np.isnan(dirty)] == call, chance)
    assert first.data.phenotypes.equals(second.data.phenotypes)


def test_unknown_and_wrong_parents():
    clean, dirty = recorded(), recorded(unknown_parents=(0.3, 0.05), wrong_parents=(0.1, 0.2))
    true, reported = clean.data.pedigree.iloc[100:], dirty.data.pedigree.iloc[100:]
    for side, unknown, wrong in [("sire", 0.3, 0.1), ("dam", 0.05, 0.2)]:
        assert_share(reported[side].isna(), unknown)
        assert_share((reported[side] != true[side])[reported[side].notna()], wrong)
        assert set(reported[side].iloc[1500:].dropna()) <= parents(clean, 2, side)
    assert dirty.data.pedigree.iloc[:100].isna().all(axis=None)
    np.testing.assert_array_equal(clean.data.genotypes.dosages(), dirty.data.genotypes.dosages())


def test_a_shallow_pedigree_starts_with_unknown_parents():
    whole, shallow = recorded().data, recorded(pedigree_from=1).data
    assert shallow.phenotypes.equals(whole.phenotypes.iloc[100:])
    assert shallow.pedigree.iloc[:1500].isna().all(axis=None)
    assert shallow.pedigree.iloc[1500:].equals(whole.pedigree.iloc[1600:])
