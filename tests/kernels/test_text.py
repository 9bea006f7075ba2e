import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from riskbound._kernels.text import factorize

FORMS = {
    "32-bit offsets": lambda texts: pa.chunked_array([texts[:7], [], texts[7:]], pa.string()),
    "64-bit offsets": lambda texts: pa.chunked_array([pa.array(["cut", *texts], pa.large_string())[1:]]),
    "views": lambda texts: pl.concat(
        [pl.Series(["cut", *texts[:9]], dtype=str), pl.Series(texts[9:], dtype=str)]
    )[1:],
}


def near_twins(rng, count):
    """Texts of every length that differ in one byte, wherever that lies, or only in how many zero bytes they end in."""
    texts = ["", "\0", "\0\0", "é", "東京"]
    for size in rng.integers(1, 41, count):
        place = rng.integers(size)
        texts.append("a" * place + rng.choice(list("abc")) + "a" * (size - place - 1))
    return texts


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("rows", "distinct"), [(0, 1), (1, 1), (50, 5), (30_000, 9000)])
def test_labels_come_in_order_of_appearance_and_give_back_the_column(form, rows, distinct):
    rng = np.random.default_rng(rows)
    pool = [*near_twins(rng, distinct), *map(str, range(distinct)), None]
    columns = [[pool[at] for at in rng.integers(len(pool), size=rows)] for _ in range(3)]
    for texts, (labels, places) in zip(columns, factorize(list(map(FORMS[form], columns))), strict=True):
        assert labels == [text for text in dict.fromkeys(texts) if text is not None]
        assert [None if place < 0 else labels[place] for place in places] == texts


def test_other_columns_are_passed_over():
    numbers, text = factorize([pa.chunked_array([[1, 2]]), pl.Series([None, "a"])])
    assert numbers is None
    assert (text[0], text[1].tolist()) == (["a"], [-1, 0])
