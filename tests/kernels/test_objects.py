import numpy as np
import pytest
from numpy.testing import assert_array_equal

from riskbound._kernels.objects import distinct_objects, plain_floats


def column(values):
    """Strided and read-only, as a column of a shared array is."""
    table = np.empty((len(values), 2), object)
    table[:, 1] = values
    table.flags.writeable = False
    return table[:, 1]


@pytest.mark.parametrize("rows", [0, 1, 5000])
def test_labels_are_told_apart_as_a_dict_would(rows):
    pool = [*map(str, range(700)), *range(700), 1.0, True, None, np.nan, 2**70]
    values = [pool[at] for at in np.random.default_rng(rows).integers(len(pool), size=rows)]
    labels, places = distinct_objects(column(values))
    assert labels == list(dict.fromkeys(values))
    assert places.tolist() == [labels.index(value) for value in values]


def test_only_plain_numbers_are_read():
    values = [1.5, -3, True, None, np.float64("inf"), 2**62 + 1, np.nan]
    assert_array_equal(plain_floats(column(values)), np.array(values, float))
    for other in ("1", 2**63, np.float32(1), 1j):
        assert plain_floats(column([*values, other])) is None
