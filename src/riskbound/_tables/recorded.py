"""Stand-ins for one row, through which scoring code is recorded as a program."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from riskbound._programs.graph import Graph
from riskbound._programs.symbolic import Symbolic
from riskbound._tables.frames import Name
from riskbound._tables.rows import Rows


class NeedsPython(Exception):
    """Some of the user's own code takes part in scoring, so that cannot be recorded."""


class Cell(NamedTuple):
    """How one of the row's values becomes an input of the program."""

    position: int
    convert: Callable[[Any], float]
    known: dict[Any, float] | None
    """What `convert` gives for some labels. None means that it gives every number back as it is."""


class Recording:
    def __init__(self) -> None:
        self.graph, self.cells = Graph(), list[Cell]()
        self.minds_integers = False
        """Whether a flat row of nothing but integers would be scored in another way."""


class _Recorded(Rows):
    @property
    def table(self) -> NoReturn:
        raise NeedsPython

    def holds_integers(self) -> bool:
        return False


class RecordedRow(_Recorded):
    """The user's row."""

    def __init__(
        self, recording: Recording, positions: Sequence[int], names: Sequence[Name], labelled: bool
    ) -> None:
        self.recording, self.positions, self.names, self.labelled = recording, positions, names, labelled
        self._read, self.size, self.span = {}, 1, slice(0, 1)

    def read(self, cells: Sequence[Cell]) -> Symbolic:
        """A matrix with a column for each cell."""
        self.recording.cells += [cell._replace(position=self.positions[cell.position]) for cell in cells]
        return Symbolic(self.recording.graph, [[self.recording.graph.input() for _ in cells]])

    def select(self, positions: tuple[int, ...], schema: Any = None) -> "RecordedRow":
        chosen = [self.positions[at] for at in positions], [self.names[at] for at in positions]
        return self.once(positions, lambda row: RecordedRow(row.recording, *chosen, row.labelled))

    def holds_integers(self) -> bool:
        self.recording.minds_integers = not self.labelled
        return False


class RecordedMatrix(_Recorded):
    """The inputs of one of our own helper models."""

    def __init__(self, matrix: Symbolic) -> None:
        self.matrix, self.labelled = matrix, False
        self._read, self.size, self.span = {}, 1, slice(0, 1)
