"""The binary JSON reader, beside the text JSON of the same models."""

import json

import numpy as np
import pytest

from riskbound._kernels.ubjson import decode
from tests.adapters.test_fuse import labelled, xgb


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | np.ndarray):
        return list(map(plain, value))
    return np.float32(value) if isinstance(value, float) else value


@pytest.mark.filterwarnings("ignore:.*`booster=dart` is deprecated")
@pytest.mark.parametrize("options", [{}, {"booster": "dart", "rate_drop": 0.5}, {"n_estimators": 200}])
def test_it_reads_what_the_text_holds(options):
    booster = xgb(enable_categorical=True, max_depth=2, **options).fit(*labelled(100)).get_booster()
    assert plain(decode(bytes(booster.save_raw("ubj")))) == plain(json.loads(booster.save_raw("json")))


def test_every_kind_of_single_value():
    data = b"[#i\x0aZTFi\xffU\xffI\xff\xfel\x00\x01\x00\x00d\x3f\xc0\0\0D\xc0\x04\0\0\0\0\0\0SU\x02\xc3\xa9"
    assert decode(data) == [None, True, False, -1, 255, -2, 65536, 1.5, -2.5, "é"]


def test_data_that_ends_too_early_is_refused():
    data = bytes(xgb(n_estimators=1, max_depth=1).fit([[0], [1]], [0, 1]).get_booster().save_raw("ubj"))
    for cut in [*(data[:size] for size in range(len(data))), b"[$D#L\x7f" + b"\xff" * 7, b"Si\xff"]:
        with pytest.raises(ValueError, match="binary JSON"):
            decode(cut)
