"""scikit-learn's trees code categories with an OrdinalEncoder, and take one that they have not seen as missing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskbound._adapters.reading import Unfusable, bit_sets
from riskbound._tables.labels import Label, as_labels
from riskbound._transforms.encoding import Encoding
from riskbound._types import Flags, Floats, Indices, LibraryModel

_MOST_DECISIONS = 1 << 27  # of one column's splits times its labels, which are all written out


class Recoding(NamedTuple):
    """Each resample may lack some rare labels, so all members are recoded to the labels of all."""

    encoding: Encoding
    own_codes: dict[int, Indices]
    """For each categorical column, the member's code for each of the encoding's labels, or -1."""

    def sets(
        self, feature: Indices, words: np.ndarray, missing_left: Flags, hashed: Flags
    ) -> tuple[Floats, list[np.ndarray]]:
        """For categorical splits, the place of each one's set, and the sets of shared codes that go left.

        `words` holds each split's own bit set or, where `hashed`, a seed from which the side of each code follows.
        """
        places, sets = np.empty(len(feature)), list[np.ndarray]()
        for column, codes in self.own_codes.items():
            splits = np.flatnonzero(feature == column)
            if len(splits) * len(codes) > _MOST_DECISIONS:
                raise Unfusable("the trees split too often on a column with too many categories")
            own, by_hash, unsigned = words[splits], hashed[splits], codes.astype(np.uint32)
            bits = own[:, codes // 32 % own.shape[1]] >> unsigned % 32
            bits[by_hash] = _lowbias32(own[by_hash, :1] ^ unsigned)
            goes_left = np.where(codes < 0, missing_left[splits, None], bits & 1 > 0)
            places[splits] = len(sets) + np.arange(len(splits))
            sets += bit_sets(np.nonzero(goes_left)[1], goes_left.sum(axis=1))
        return places, sets


def recodings(models: Sequence[LibraryModel], encoder: str) -> list[Recoding]:
    """`encoder` names the step of each model's preprocessor that codes the categories."""
    own_labels = [_labels(model, encoder) for model in models]
    shared = {
        column: tuple(dict.fromkeys(label for labels in own_labels for label in labels.get(column, ())))
        for column in set().union(*own_labels)
    }
    return [
        Recoding(
            Encoding(tuple(shared[at] if at in labels else None for at in range(model.n_features_in_))),
            {
                at: np.array([own.get(label, -1) for label in shared[at]], np.intp)
                for at, own in labels.items()
            },
        )
        for model, labels in zip(models, own_labels, strict=True)
    ]


def _labels(model: LibraryModel, encoder: str) -> dict[int, dict[Label, int]]:
    """For each categorical column, the code of each label."""
    if getattr(model, "is_categorical_", None) is None:
        return {}
    lists = model._preprocessor.named_transformers_[encoder].categories_
    if any(label is None for labels in lists for label in labels):
        raise Unfusable("the model takes None as a category, and not as missing")
    known = (as_labels(label for label in labels if label == label) for labels in lists)
    return {
        int(column): {label: code for code, label in enumerate(labels)}
        for column, labels in zip(np.flatnonzero(model.is_categorical_), known, strict=True)
    }


def _lowbias32(values: np.ndarray) -> np.ndarray:
    """Chris Wellons's integer hash, by which extra trees send categories to either side."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        values = (values ^ values >> shift) * np.uint32(factor)
    return values
