"""Whole models, with all their steps, as one program."""

import reprlib

from riskbound._format.parts import require
from riskbound._kernels.program import Program, Refusal
from riskbound._models.base import Members
from riskbound._tables.one_row import OneRow
from riskbound._tables.recorded import RecordedRow
from riskbound._tables.rows import Chunk, Rows
from riskbound._transforms.cells import Cells
from riskbound._types import Floats


class ProgramMembers(Members):
    """The members share the reading of the table, and whatever else they compute alike."""

    cells: Cells
    program: Program
    origin: str
    """The names of the models' classes."""

    chunk_values, takes_no_rows = 1 << 20, True

    def __post_init__(self) -> None:
        require(len(self.cells.positions) == self.program.n_inputs, "its program does not fit its columns")

    @property
    def size(self) -> int:
        return len(self.program.outputs)

    @property
    def path(self) -> str:
        return f"fused: {self.origin} (one program)"

    def _predict(self, rows: Rows) -> Floats:
        if isinstance(rows, RecordedRow):
            return rows.read(self.cells.readers(rows.names)).call(self.program, self.size)  # type: ignore[return-value]
        if isinstance(rows, OneRow):
            names, sources = rows.schema.names, self.cells.of_row(rows)
        else:
            rows = rows if isinstance(rows, Chunk) else Chunk(rows.table)
            names, sources = rows.names, self.cells.of_chunk(rows)
        try:
            return self.program.run(sources, rows.size)
        except Refusal as refusal:
            place = "The row" if isinstance(rows, OneRow) else f"Row {rows.span.start + refusal.row}"
            if refusal.source is not None:
                position = self.cells.positions[refusal.source]
                labels, places = rows.factorize(position)
                value = reprlib.repr(labels[places[refusal.row]])
                place += f" has {value} in column {names[position] if names else position!r}, and"
            raise ValueError(f"{place} is refused. {refusal.message}") from None
