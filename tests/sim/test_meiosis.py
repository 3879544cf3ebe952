"""Inheritance against Mendel and Haldane."""

import numpy as np
import pandas as pd
import pytest
from sim_designs import assert_mean, assert_share, by_hand, ids, simulate

import simstudy as ss


def gametes(genome, centimorgans, chromosomes, count=100_000):
    """Gametes of a parent with one strand all 0 and the other all 1, read from its doubled haploids."""
    sites = len(centimorgans)
    strands = [[[0] * sites, [1] * sites], [[0] * sites, [0] * sites]]
    result = simulate(
        genome=genome,
        founders=by_hand(strands, centimorgans, chromosomes, ["other", "other"]),
        traits=ss.Traits({"y": 0.5}, qtl=sites, effects=[1] * sites),
        breeding=[ss.DoubledHaploids("other", parents=1, select="true", offspring=count)],
    )
    return result.truth.qtl.dosages()[2:] / 2


def haldane(centimorgans):
    return (1 - np.exp(-2 * centimorgans / 100)) / 2


def test_recombination_follows_haldane_and_chromosomes_are_unlinked():
    places = [0, 1, 10, 50, 99.9]
    alleles = gametes(ss.Genome.uniform(chromosomes=3), [*places, 0, 50, 0], [1] * 5 + [2, 2, 3])
    for k in range(1, 5):
        assert_share(alleles[:, 0] != alleles[:, k], haldane(places[k]))
    assert np.mean(alleles[:, 5] != alleles[:, 6]) == pytest.approx(0.316, abs=0.006)
    for first, second in [(4, 5), (0, 5), (6, 7), (0, 7)]:
        assert np.mean(alleles[:, first] != alleles[:, second]) == pytest.approx(0.5, abs=0.006)
    for site in alleles.T:
        assert_share(site, 0.5)


def test_crossovers_do_not_interfere():
    alleles = gametes(ss.Genome.uniform(chromosomes=1), [10, 30, 50], 1)
    assert_share((alleles[:, 0] != alleles[:, 1]) & (alleles[:, 1] != alleles[:, 2]), haldane(20) ** 2)


def test_a_genetic_map_decides_recombination_not_base_pairs(tmp_path):
    points = pd.DataFrame({"chromosome": 1, "position": [1e6, 60e6, 61e6], "centimorgans": [0, 0, 30]})
    points.to_csv(tmp_path / "map.csv", index=False)
    assert ss.Genome.from_map(tmp_path / "map.csv") == ss.Genome.from_map(points)
    alleles = gametes(ss.Genome.from_map(points), [2, 59, 60.5, 61], 1, count=30_000)
    assert (alleles[:, 0] == alleles[:, 1]).all()
    assert_share(alleles[:, 1] != alleles[:, 2], haldane(15))
    assert_share(alleles[:, 1] != alleles[:, 3], haldane(30))


def test_a_gamete_has_one_crossover_per_morgan_across_many_words():
    places = np.arange(1500) / 5
    switches = np.abs(np.diff(gametes(ss.Genome.from_lengths([300]), places, 1, count=3000))).sum(axis=1)
    assert_mean(switches, 1499 * haldane(0.2), precision=0.15)


def test_no_mendel_errors_at_markers_or_qtl():
    step = ss.Breed("main", generations=5, sires=5, dams=20, offspring=120, replacement=(0.5, 0.3), select="phenotype")
    result = simulate(chip=ss.Chip(700), breeding=[step])
    family = result.data.pedigree.dropna()
    for genotypes in (result.data.genotypes, result.truth.qtl):
        child, sire, dam = (genotypes.dosages(who) for who in (family.index, family.sire, family.dam))
        assert (child >= (sire == 2) * 1 + (dam == 2)).all()
        assert (child <= (sire > 0) * 1 + (dam > 0)).all()
        for copies, share in enumerate([0.25, 0.5, 0.25]):
            assert_mean(
                [np.mean(c[both] == copies) for c, both in zip(child, (sire == 1) & (dam == 1), strict=True)],
                share,
                precision=0.05,
            )


def test_markers_and_qtl_pass_through_the_same_meioses():
    result = simulate(
        chip=ss.Chip(400, include_qtl=True),
        breeding=[ss.Breed("main", generations=6, sires=5)],
        recording=ss.Recording(genotyped=ss.Animals(generation=(2, 6), share=0.3)),
    )
    chip, qtl = result.data.genotypes, result.truth.qtl
    place = ["chromosome", "position"]
    columns = pd.MultiIndex.from_frame(chip.markers[place]).get_indexer(pd.MultiIndex.from_frame(qtl.markers[place]))
    assert len(chip.ids) == 60 and (columns >= 0).all()
    np.testing.assert_array_equal(chip.dosages()[:, columns], qtl.dosages(chip.ids))


def heterozygosity(result, generation):
    return np.mean(result.truth.qtl.dosages(ids(result, generation=generation)) == 1)


def test_heterozygosity_falls_by_one_over_twice_the_effective_size():
    # 5 sires and 20 dams: Ne = 4 * 5 * 20 / 25 = 16. With two sexes, F(t) = F(t-1) + (1 - 2 F(t-1) + F(t-2)) / 2Ne.
    inbreeding = [0, 0]
    for _ in range(11):
        inbreeding.append(inbreeding[-1] + (1 - 2 * inbreeding[-1] + inbreeding[-2]) / 32)
    parts = {
        "genome": ss.Genome.uniform(chromosomes=20),
        "founders": ss.Founders.equilibrium(50),
        "traits": ss.Traits({"y": 0.5}, qtl=300),
        "breeding": [ss.Breed("main", generations=12, sires=5, dams=20, offspring=25, males=5, mating="random")],
    }
    results = [simulate(replicate=k, **parts) for k in range(40)]
    assert_mean([1 - heterozygosity(r, 12) / 0.5 for r in results], inbreeding[12], precision=0.03)
    assert_mean([r.trends()["inbreeding"].iloc[-1] for r in results], inbreeding[12], precision=0.03)


def test_selfing_halves_heterozygosity():
    result = simulate(founders=ss.Founders.equilibrium(1000), breeding=[ss.Self("main", generations=3)])
    lines = (result.truth.qtl.dosages() == 1).mean(axis=1).reshape(4, 1000)
    for generation in range(4):
        assert_mean(lines[generation], 0.5 ** (generation + 1), precision=0.015)
    np.testing.assert_allclose(result.trends()["inbreeding"], [0, 0.5, 0.75, 0.875], atol=0.025)  # 4 x 0.14 / sqrt(500)


def test_doubled_haploids_are_homozygous_and_double_the_additive_variance():
    parts = {"founders": ss.Founders.equilibrium(1000), "breeding": [ss.DoubledHaploids("main")]}
    results = [simulate(replicate=k, **parts) for k in range(20)]
    assert heterozygosity(results[0], 1) == 0
    assert results[0].trends()["inbreeding"].iloc[1] == 1
    assert_mean([r.truth.breeding_values["y"].iloc[1000:].var() for r in results], 2, precision=0.12)
