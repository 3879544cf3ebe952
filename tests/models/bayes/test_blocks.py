import numpy as np
import pandas as pd
import pytest
from bayes_data import dataset

import simstudy as ss
from simstudy.models import MbBayesAB


@pytest.fixture(scope="module")
def data():
    return dataset(1, (30, 30), 20, chromosomes=["1"] * 11 + ["X"] * 2 + ["2"] * 7)[0]


@pytest.mark.parametrize(
    ("block", "sizes"), [(1, [1] * 20), (3, [3, 3, 5, 2, 3, 4]), (100, [11, 2, 7]), ("genome", [20])]
)
def test_blocks_stay_within_chromosomes_and_the_last_takes_the_remainder(data, block, sizes):
    assert MbBayesAB(block=block).blocks(data).tolist() == np.repeat(range(len(sizes)), sizes).tolist()


def test_given_blocks_are_matched_by_name_or_taken_in_order(data):
    labels = pd.Series(["gene", "between"] * 10, data.genotypes.markers.index)
    for block in (labels[::-1], labels.tolist(), labels.to_numpy()):
        model = MbBayesAB(block=block, iterations=20)
        assert model.blocks(data).tolist() == [0, 1] * 10
        assert len(model.predict(data, 1).arrays["block_correlations"]) == 2


def test_too_few_labels_are_refused(data):
    for block in ([1] * 19, pd.Series(1, data.genotypes.markers.index[1:])):
        with pytest.raises(ss.InputError, match="19 labels for 20 markers"):
            MbBayesAB(block=block).predict(data, 1)


def test_ld_cuts_fall_between_haplotype_blocks():
    rng, sizes = np.random.default_rng(2), [17, 26, 15, 22]
    dosages = np.repeat(rng.binomial(2, 0.5, (300, 4)), sizes, axis=1)
    data = ss.Dataset(phenotypes=pd.Series(rng.normal(size=300)), genotypes=dosages)
    assert np.bincount(MbBayesAB(block=20, cut="ld").blocks(data)).tolist() == sizes
