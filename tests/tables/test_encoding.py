import datetime as dt
import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from riskbound._tables.one_row import OneRow
from riskbound._tables.schema import Schema
from riskbound._transforms.encoding import Encoding
from riskbound._transforms.features import Features

NAN = np.nan
DAY = 86400.0
RECORDS = {
    "text": ["b", "a", None, "a"],
    "count": [1, None, 3, 4],
    "flag": [True, False, None, True],
    "size": [0.5, np.inf, None, -1e300],
    "day": [dt.date(1970, 1, 2), None, dt.date(1970, 1, 3), dt.date(1969, 12, 31)],
    "moment": [dt.datetime(1970, 1, 1, hour, tzinfo=dt.UTC) for hour in (0, 1, 2)] + [None],
    "wait": [dt.timedelta(seconds=1.5), None, dt.timedelta(0), dt.timedelta(days=1)],
    "price": [decimal.Decimal("1.5"), None, decimal.Decimal("2.5"), decimal.Decimal("0.0")],
    "basket": [[1], [2, 3], None, []],
}
EXPECTED = np.array(
    [
        [1, 1, 1, 0.5, DAY, 0, 1.5, 1.5, 0],
        [0, NAN, 0, NAN, NAN, 3600, NAN, NAN, 0],
        [NAN, 3, NAN, NAN, 2 * DAY, 7200, 0, 2.5, 0],
        [0, 4, 1, NAN, -DAY, NAN, DAY, 0, 0],
    ]
)
TABLES = {
    "pandas": lambda: pd.DataFrame(RECORDS),
    "nullable": lambda: pd.DataFrame(RECORDS).astype({"count": "Int64", "flag": "boolean", "text": "string"}),
    "categorical": lambda: pd.DataFrame(RECORDS).astype({"text": "category"}),
    "pandas on arrow": lambda: pa.table(RECORDS).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda: pd.DataFrame(RECORDS, dtype=object).to_numpy(),
    "polars": lambda: pl.DataFrame(RECORDS),
    "polars categorical": lambda: pl.DataFrame(RECORDS).cast({"text": pl.Categorical}),
    "arrow": lambda: pa.table(RECORDS),
    "arrow dictionary": lambda: pa.table({**RECORDS, "text": pa.array(RECORDS["text"]).dictionary_encode()}),
}


@pytest.mark.parametrize("kind", TABLES)
def test_every_kind_of_table_gives_the_same_matrix(kind):
    X = TABLES[kind]()
    encoding = pickle.loads(pickle.dumps(Features.learn(X, rarest=1).encoding))
    assert encoding.categories == (("a", "b"), *[None] * 7, ())
    assert_array_equal(encoding.matrix(X), EXPECTED)
    assert encoding.matrix(X[:0]).shape == (0, 9)


def encode_row(encoding, row):
    return encoding(OneRow.of(row, Schema(None, encoding.width)))


def test_single_rows_agree_with_the_matrix():
    frame = pd.DataFrame(RECORDS)
    encoding = Features.learn(frame, rarest=1).encoding
    for rows in (zip(*RECORDS.values(), strict=True), frame.itertuples(index=False)):
        assert_array_equal(np.vstack([encode_row(encoding, row) for row in rows]), EXPECTED)


def test_labels_and_their_order_change_nothing():
    plain = pd.DataFrame({"c": list("xyzzyw")})
    renamed = pd.DataFrame({"c": pd.Categorical([9, 5, 1, 1, 5, 7], categories=[7, 1, 3, 5, 9])})
    for X in (plain, renamed):
        assert_array_equal(Features.learn(X, rarest=1).encoding.matrix(X)[:, 0], [2, 0, 1, 1, 0, 3])


def test_a_missing_value_is_not_the_label_that_spells_it():
    X = np.array([["None"], [None], ["<NA>"], [pd.NA]], dtype=object)
    encoding = Features.learn(X, rarest=1).encoding
    assert_array_equal(encoding.matrix(X)[:, 0], [0, NAN, 1, NAN])
    assert_array_equal([encode_row(encoding, row).item() for row in X], [0, NAN, 1, NAN])


def test_intervals_are_labels():
    X = pd.DataFrame({"band": pd.cut([1, 5, 6], [0, 2, 9])})
    encoding = Features.learn(X, rarest=1).encoding
    assert encoding.categories == (("(2, 9]", "(0, 2]"),)
    assert encode_row(encoding, [X["band"][0]]) == 1


def test_unseen_labels_are_missing_or_refused():
    X = pd.DataFrame({"c": pd.Categorical(["a", None, "new"])})
    assert_array_equal(Encoding((("a",),)).matrix(X)[:, 0], [0, NAN, NAN])
    closed = Encoding((("a",),), closed=True)
    assert_array_equal(closed.matrix(X[:2])[:, 0], [0, NAN])
    with pytest.raises(ValueError, match="'new'"):
        closed.matrix(X)
    with pytest.raises(ValueError, match="'new'"):
        encode_row(closed, ["new"])


def test_numbers_are_not_copied_or_changed():
    X = np.arange(6.0).reshape(3, 2)
    encoding = Features.learn(X, rarest=1).encoding
    assert encoding.matrix(X) is X
    assert np.shares_memory(encoding.matrix(pd.DataFrame(X, copy=False)), X)
    assert_array_equal(Features.learn(sparse.csr_array(X), rarest=1).encoding.matrix(sparse.coo_matrix(X)), X)
    X[0, 0] = np.inf
    assert np.isnan(encoding.matrix(X)[0, 0])
    assert X[0, 0] == np.inf


def test_documents_and_records_are_one_column():
    assert Features.learn(["b", "a", "a"], rarest=1).encoding.categories == (("a", "b"),)
    assert Features.learn([{"a": 1}, {"a": 2}], rarest=1).encoding.categories == ((),)


def test_bad_input_is_named():
    encoding = Encoding((None, None))
    with pytest.raises(ValueError, match=r"Column 'b' .* 'tall'"):
        encoding.matrix(pd.DataFrame({"a": [1], "b": ["tall"]}))
    with pytest.raises(ValueError, match="3 features"):
        encode_row(encoding, [1, 2, 3])
    with pytest.raises(ValueError, match="distinct labels"):
        Encoding((("a", "a"),))
