"""Splits a class table or a map file into rows and cells, however it was typed or saved."""

import re
from typing import NamedTuple

HEX_COLOUR = r"#[0-9a-fA-F]{6}"
_CELL = re.compile(r'\s*"((?:[^"]|"")*)"\s*|([^,;:|\t]+)')
_FAILED_CELL = r"#(N/A|[A-Z/0]+[!?])\s*[,;\t]"  # a spreadsheet's, such as #REF!
_COMMENT = re.compile(
    rf"(?!{HEX_COLOUR}\b|{_FAILED_CELL})(?<![^\s,;\d])#.*|^\s*(#\w+\s*$|```.*|sep=.\s*$)"
)
_AS_FLOAT = re.compile(r"(?<![\w.#])\d{1,5}(\.\d+|(\.\d+)?[eE]\+0?\d)(?![\w.])")
_COLUMN_TITLE = re.compile(
    r"(?<![a-z])(name|class|label|category|value|pixel|colou?r|rgb|hex|r|g|b|red|green|blue"
    r"|(train|label|class)?id|index|idx|from|to|source|target|old|new|model|truth)(?![a-z])"
)


class Row(NamedTuple):
    number: int  # of its line
    text: str

    @property
    def cells(self) -> list[str]:
        """The texts between any usual separators outside quotes, without the empty ones."""
        cells = (quoted.replace('""', '"') or bare for quoted, bare in _CELL.findall(self.text))
        return [cell.strip() for cell in cells if cell.strip()]

    @property
    def may_be_title(self) -> bool:
        """Whether it may be skipped above the data. A number of its own makes it a bad row."""
        return not any(re.fullmatch(r"[-\d\s.]+", cell) for cell in self.cells)


def with_whole_numbers(text: str) -> str:
    """Writes as 7 what was saved as 7.0 or 7e+00."""
    return _AS_FLOAT.sub(_as_whole, text)


def _as_whole(number: re.Match[str]) -> str:
    value = float(number[0])
    return str(int(value)) if value.is_integer() else number[0]


def _is_header(row: Row) -> bool:
    titles = sum(bool(_COLUMN_TITLE.search(cell.lower())) for cell in row.cells)
    return titles >= 2 and not re.search(r"[\d=#]|->|→", row.text)


def rows_of(text: str) -> tuple[list[str], list[Row]]:
    """Returns the columns' titles if they are recognised, and the rows below, without comments."""
    lines = (with_whole_numbers(_COMMENT.sub("", line)) for line in text.splitlines())
    rows = [row for n, line in enumerate(lines, 1) if (row := Row(n, line.strip())).cells]
    at = next((n for n, row in enumerate(rows) if _is_header(row)), None)
    # Data above it would be lost, as where two files were joined.
    if at is None or not all(row.may_be_title and "=" not in row.text for row in rows[:at]):
        return [], rows
    header, rows = rows[at].cells, rows[at + 1 :]
    if rows and all(re.fullmatch(r"[(\[].*[)\]]|\D{1,2}", cell) for cell in rows[0].cells):
        rows = rows[1:]  # their units
    return [title.lower() for title in header], [row for row in rows if row.cells != header]
