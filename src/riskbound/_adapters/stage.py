"""The table between two steps of a model, while the model is being lowered to a program.

Lowering means redoing a step's arithmetic on symbolic columns, which records it. A sample of real rows goes through
the model's own steps alongside, and shows the types and the sparsity that each step really gets.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from sklearn.utils import check_array

from riskbound._adapters.reading import Unfusable
from riskbound._adapters.verification import on_real_rows
from riskbound._programs.graph import Graph
from riskbound._programs.symbolic import Symbolic
from riskbound._tables.columns import missing_values_of
from riskbound._tables.frames import take_columns
from riskbound._tables.labels import Label, as_label
from riskbound._tables.rows import Chunk
from riskbound._tables.sparse import is_sparse
from riskbound._tables.vectors import is_absent
from riskbound._transforms.cells import FIRST_LABEL, MISSING, Cells, label_hash
from riskbound._transforms.operations import LARGEST_FLOAT, Require
from riskbound._types import Floats, Indices, Table

Form: TypeAlias = Literal["numbers", "codes", "hashes"]

ANY_MISSING = object()
"""Stands for a missing label where the sample does not show whether that is None or NaN."""

TWO_GAPS = "a column has both None and NaN, which scikit-learn tells apart"


class Inputs:
    """What a program reads of the user's table. All its members share this."""

    def __init__(self, rows: Table) -> None:
        self.rows, self.graph = Chunk(rows), Graph()
        if is_sparse(rows) or self.rows.grid() is not self.rows.table:
            raise Unfusable(
                "the rows are sparse" if is_sparse(rows) else "the rows are not a table of columns"
            )
        self.watched: set[int] = set()
        """The columns whose unseen labels are warned of."""
        self.origins: dict[str, None] = {}
        """The classes of the models that have been read."""
        self.rounding = 0.0
        """By what share of their size the models' own predictions may be off through rounding."""
        self.has_products = False
        """Whether a step multiplies matrices, whose last bits depend on the library that does it."""
        self._nodes: dict[tuple[int, Form], int] = {}
        self._codes: dict[int, dict[Label, int]] = {}

    def stage(self) -> "Stage":
        return Stage(self, list(map(Unread, range(self.rows.table.shape[1]))), lambda: self.rows.table)

    def read(self, position: int, form: Form) -> Symbolic:
        if (position, form) not in self._nodes:
            self._nodes[position, form] = self.graph.input()
        return Symbolic(self.graph, [self._nodes[position, form]])

    def allow_for(self, rounding: float) -> None:
        self.rounding = max(self.rounding, rounding)

    def zero(self) -> Symbolic:
        return Symbolic(self.graph, [self.graph.constant(0.0)])

    def code_of(self, position: int, label: Any) -> int:
        codes = self._codes.setdefault(position, {})
        return codes.setdefault(as_label(label), FIRST_LABEL + len(codes))

    def cells(self) -> Cells:
        positions, forms = [position for position, _ in self._nodes], [form for _, form in self._nodes]
        labels = {"numbers": None, "hashes": ()}
        return Cells(
            self.rows.table.shape[1],
            tuple(positions),
            tuple(labels.get(form, tuple(self._codes.get(position, ()))) for position, form in self._nodes),
            tuple(at for at, form in enumerate(forms) if form == "codes" and positions[at] in self.watched),
            tuple(at for at, form in enumerate(forms) if form == "hashes"),
        )


class Unread(NamedTuple):
    """A column of the user's table. The step that uses it decides whether it is read as numbers or as labels."""

    position: int
    replaced: dict[int, Any] = {}  # noqa: RUF012
    """For some codes, the label that an imputer has put in their place."""
    guessed: bool = False
    """Whether an imputer is only presumed to fill its gaps, since nothing shows if they are None or NaN."""


class Categories(NamedTuple):
    """Which of a step's categories each row has. Rows with any other code have none of them."""

    code: Symbolic
    codes: Indices
    places: Indices
    """For each of those codes, its category."""

    def values(self, values: Any, unknown: float) -> Symbolic:
        """A column with a value for each category."""
        return self.code.look_up(self.codes, np.asarray(values, float)[self.places], unknown)

    def indicators(self, columns: Indices, count: int, unknown: int = -1) -> list[Symbolic]:
        """One-hot columns, given the one that each category sets and the one that unknown ones do."""
        order = np.argsort(of_code := columns[self.places])
        groups = np.split(self.codes[order], np.searchsorted(of_code[order], np.arange(count + 1)))[1:-1]
        return [
            self.values(columns == at, 1)
            if at == unknown
            else self.code.look_up(codes, np.ones(len(codes)), 0)
            for at, codes in enumerate(groups)
        ]


class Stage:
    def __init__(
        self, inputs: Inputs, columns: Sequence[Symbolic | Unread], sample: Callable[[], Table]
    ) -> None:
        self.inputs, self.columns, self._sample = inputs, columns, sample
        self.following: dict[int, Stage] = {}
        """The stage after each step, by the step's id, since members may share one."""

    @cached_property
    def sample(self) -> Table:
        """The real rows, as the next step receives them."""
        sample = self._sample()
        if np.shape(sample)[1:] != (len(self.columns),):
            raise Unfusable("a step does not give the columns that it was fitted to give")
        return sample

    def after(self, transform: Callable[[Table], Table], columns: Sequence[Symbolic | Unread]) -> "Stage":
        """The next stage, given a step's own method and its lowered results."""
        return Stage(self.inputs, columns, lambda: on_real_rows(transform, self.sample))

    def select(self, positions: Sequence[int]) -> "Stage":
        columns = [self.columns[at] for at in positions]
        return Stage(self.inputs, columns, lambda: take_columns(self.sample, positions))

    def number(self, at: int) -> Symbolic:
        """One column as numbers."""
        if isinstance(column := self.columns[at], Symbolic):
            return column
        real, numbers = (
            self.inputs.rows.columns()[column.position],
            self.inputs.read(column.position, "numbers"),
        )
        if real.kind == "time" or any(isinstance(label, str) for label in column.replaced.values()):
            raise Unfusable("a step takes times or text as numbers")
        if column.replaced.keys() - {MISSING}:
            raise Unfusable("an imputer of labels replaces a number")
        if real.kind == "number" and type_name(real.values.dtype) == "float32":
            numbers = numbers.astype(np.float32)
        return numbers.fill(column.replaced[MISSING]) if column.replaced else numbers

    def numbers(self) -> Symbolic:
        return np.column_stack([self.number(at) for at in range(len(self.columns))])  # type: ignore[return-value]

    def floats(self, allow_nan: bool) -> Symbolic:
        """The matrix as scikit-learn checks and converts it."""
        dtype = on_real_rows(_float_type, self.sample)
        if dtype == np.float16:
            raise Unfusable("a step computes in float16")
        return Require(LARGEST_FLOAT, allow_nan)(self.numbers().astype(dtype))  # type: ignore[arg-type, return-value]

    def hashes(self, at: int) -> Any:
        """One column as the `label_hash` of each value."""
        graph, column = self.inputs.graph, self.columns[at]
        if isinstance(column, Symbolic):
            if (lookup := graph.lookups.get(column.nodes.item())) is None:
                raise Unfusable("CatBoost takes a computed column as categories")
            values = [
                int(value) if value.is_integer() else value for value in lookup.at(lookup.codes).tolist()
            ]
            *known, rest = map(label_hash, values)
            return Symbolic(graph, [graph.look_up(lookup.code, lookup.codes, known, rest)])
        hashes: Any = self.inputs.read(column.position, "hashes")
        for code, label in column.replaced.items():
            replaced = (
                np.isnan(hashes) if code == MISSING else self.inputs.read(column.position, "codes") == code
            )
            hashes = np.where(replaced, label_hash(label), hashes)
        return hashes

    def holds_labels(self, at: int) -> bool:
        column = self.columns[at]
        return isinstance(column, Unread) and self.inputs.rows.columns()[column.position].kind != "number"

    def labels(self, at: int) -> dict[int, Any]:
        """What a step sees for the codes of an unread column that do not simply stand for their own label."""
        column = self.columns[at]
        assert isinstance(column, Unread)
        if MISSING in column.replaced:
            return column.replaced
        forms = missing_values_of(self.inputs.rows.columns()[column.position])
        if len(forms) > 1:
            raise Unfusable(TWO_GAPS)
        if self.holds_labels(at) and not is_sparse(self.sample):
            # On the way here, a change from one kind of table to another may have turned None into NaN.
            given = self._chunk.columns()[at]
            labels, places = given.factorize()
            if (places < 0).any() or any(label is None for label in labels):
                forms = missing_values_of(given)
        return {MISSING: forms[0] if forms else ANY_MISSING} | column.replaced

    def trained_on(self, at: int, known: Sequence[Any]) -> "Stage":
        """This stage, given what reached an encoder in training, which may show gaps that the sample lacks."""
        column, gaps = self.columns[at], {label is None for label in known if is_absent(label)}
        if not (gaps and isinstance(column, Unread) and self.holds_labels(at)):
            return self
        if column.guessed:  # the imputer has let them pass
            replaced = {code: label for code, label in column.replaced.items() if code != MISSING}
            columns = [*self.columns[:at], Unread(column.position, replaced), *self.columns[at + 1 :]]
            return Stage(self.inputs, columns, lambda: self.sample).trained_on(at, known)
        seen = self.labels(at)[MISSING]
        if len(gaps) > 1 or not (seen is ANY_MISSING or (is_absent(seen) and (seen is None) in gaps)):
            raise Unfusable(TWO_GAPS)
        return self

    @cached_property
    def _chunk(self) -> Chunk:
        return Chunk(self.sample)

    def categories(self, at: int, known: Sequence[Any], watched: bool = False) -> Categories:
        """`known` may include None or NaN. With `watched`, an unseen label is warned of."""
        column = self.columns[at]
        present = [place for place, label in enumerate(known) if not is_absent(label)]
        absent = [place for place, label in enumerate(known) if is_absent(label)]
        if isinstance(column, Symbolic) or not (
            watched or self.holds_labels(at) or _are_no_floats([*known, *column.replaced.values()])
        ):
            if watched:
                raise Unfusable("an encoder of computed columns is set to warn of unknown categories")
            if _are_no_floats(known):
                raise Unfusable("an encoder of computed columns has categories that no float holds")
            return self._numeric_categories(
                at, np.array([known[place] for place in present], float), present, absent
            )
        self.inputs.watched |= {column.position} if watched else set()
        place_of = {self.inputs.code_of(column.position, known[place]): place for place in present}
        of_label = {as_label(known[place]): place for place in present}
        for code, label in self.labels(at).items():
            if label is ANY_MISSING or is_absent(label):
                alike = [
                    place
                    for place in absent
                    if label is ANY_MISSING or (label is None) == (known[place] is None)
                ]
                place_of[code] = alike[-1] if alike else -1
            else:
                place_of[code] = of_label.get(as_label(label), -1)
        codes, places = (
            np.array([pair for pair in place_of.items() if pair[1] >= 0], np.intp).reshape(-1, 2).T
        )
        return Categories(self.inputs.read(column.position, "codes"), codes, places)

    def _numeric_categories(
        self, at: int, values: Floats, present: list[int], absent: list[int]
    ) -> Categories:
        numbers = Require(LARGEST_FLOAT)(self.number(at))  # type: ignore[arg-type]
        code: Any = numbers.place_among(values)  # type: ignore[attr-defined]
        places = np.array([*present, *absent[-1:]], np.intp)
        code = np.where(np.isnan(numbers), len(places), code) if absent else code
        return Categories(code, np.arange(1, len(places) + 1), places)


def type_name(dtype: Any) -> str:
    """NumPy's name for a column's type of number, whichever library holds it."""
    return str(getattr(dtype, "numpy_dtype", dtype)).lower()


def _are_no_floats(labels: Sequence[Any]) -> bool:
    """Whether there is text among them, or ids so long that neighbours would be the same float."""
    return any(
        isinstance(label, str) or (isinstance(label, int | np.integer) and abs(int(label)) >= 2**53)
        for label in labels
    )


def _float_type(rows: Table) -> np.dtype[Any]:
    floats = (np.float64, np.float32, np.float16)
    return check_array(rows, accept_sparse=True, dtype=floats, ensure_all_finite=False).dtype
