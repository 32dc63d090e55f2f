"""Tables of figures, as Markdown that also lines up in a terminal, and as HTML."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

Cell = str | float | None


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    decimals: int = 1

    def markdown(self) -> str:
        columns = []
        for name, *cells in self._columns():
            texts = [self._text(cell).replace("|", r"\|") for cell in (name, *cells)]
            width, words = max(3, *map(len, texts)), any(isinstance(cell, str) for cell in cells)
            padded = [text.ljust(width) if words else text.rjust(width) for text in texts]
            columns.append([padded[0], "-" * (width - 1) + ("-" if words else ":"), *padded[1:]])
        return "\n".join([self.title, "", *(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))])

    def html(self) -> str:
        def line(tag: str, cells: Iterable[Cell]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(self._text(cell))}</{tag}>" for cell in cells) + "</tr>\n"

        header, *rows = zip(*self._columns(), strict=True)
        body = line("th", header) + "".join(line("td", row) for row in rows)
        return f"<h2>{escape(self.title)}</h2>\n<table>\n{body}</table>\n"

    def _columns(self) -> list[tuple[Cell, ...]]:
        """Leaves out those that are empty in every row."""
        columns = zip(self.header, *self.rows, strict=True)
        return [column for column in columns if any(cell is not None for cell in column[1:])]

    def _text(self, cell: Cell) -> str:
        return "" if cell is None else f"{cell:.{self.decimals}f}" if isinstance(cell, float) else str(cell)
