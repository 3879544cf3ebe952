"""Tables as people save them: any common separator, a title above the header, decimal commas, stray spaces."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from simstudy.data.errors import InputError, some

MISSING = frozenset(("", ".", "na", "n/a", "#n/a", "nan", "null", "<na>"))
#: Other names under which a column is recognised.
SYNONYMS = {
    "id": ("id", "iid", "animal", "animal_id", "individual", "progeny", "self", "sample", "line", "gid"),
    "sire": ("sire", "sire_id", "father", "dad", "pat"),
    "dam": ("dam", "dam_id", "mother", "mum", "mat"),
    "chromosome": ("chromosome", "chrom", "chr"),
    "position": ("position", "pos", "bp"),
    "centimorgans": ("centimorgans", "cm"),
}
MOST_BYTES = 2 * 10**9
_SEPARATORS = "\t;,| "


def read_text(path: Path) -> str:
    try:
        if (size := path.stat().st_size) > MOST_BYTES:
            raise InputError(f"{path}: {size / 1e9:.1f} GB is past the {MOST_BYTES / 1e9:.0f} GB limit for text files")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    text = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None or "\0" in str(text)[:4096]:
        raise InputError(f"{path}: not a text file; save a spreadsheet as CSV, and unpack an archive")
    return str(text)


def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip().lstrip("#").strip()).casefold()


def _find(name: str, header: Sequence[str]) -> list[int]:
    """The columns that answer to a name: its exact spelling if that is there, else any case, else a synonym."""
    if name in header:
        return [k for k, cell in enumerate(header) if cell == name]
    plain = list(map(_plain, header))
    spelling = next((spelling for spelling in (_plain(name), *SYNONYMS.get(name, ())) if spelling in plain), None)
    return [k for k, cell in enumerate(plain) if cell == spelling]


def _split(lines: Iterator[str], separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with its line number."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    for row in reader:
        if any(cells := list(map(str.strip, row))):
            yield reader.line_num, cells


def _header(path: Path, text: str, columns: Sequence[str]) -> tuple[str, int, list[str]]:
    """The separator, line number and cells of the row that holds the columns and best fits the rows below it."""
    lines = text[:2_000_000].split("\n", 100)[:100]
    found, nearest = [], (-1, -1, ["nothing"])
    for separator in _SEPARATORS:
        rows = [
            (number, row) for number, line in enumerate(lines, 1) for _, row in _split(iter([line]), separator, False)
        ]
        width = Counter(len(row) for _, row in rows[len(rows) // 2 :]).most_common(1)[0][0] if rows else 0
        for number, row in rows:
            present, filled = sum(bool(_find(name, row)) for name in columns), sum(map(bool, row))
            nearest = max(nearest, (present, filled * (separator != " "), row), key=lambda item: item[:2])
            if present == len(columns) and filled > 1 and width > 1:
                fits = filled >= max(sum(map(bool, other)) for _, other in rows[len(rows) // 2 :]) - 1
                found.append(((separator != " ", fits, bool(_find("id", row)), -number), separator, number, row))
    if not found:
        absent = [name for name in columns if not _find(name, nearest[2])] or ["id"]
        raise InputError(
            f"{path}: found no header row with column {some(absent)}; the closest has {some(nearest[2], 40)}"
        )
    return max(found, key=lambda item: item[0])[1:]


def read_rows(path: Path, columns: Sequence[str]) -> tuple[str, list[str], Iterator[tuple[int, list[str]]]]:
    """The separator, the header, and the rows below it, each as wide as the header and with its line number."""
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    separator, start, header = _header(path, text, columns)

    def below() -> Iterator[tuple[int, list[str]]]:
        number = start
        try:
            for offset, row in _split(islice(io.StringIO(text), start, None), separator, False):
                number = start + offset
                if "\n" in "".join(row) and any(cell.count(separator) >= 2 * (len(header) - 1) for cell in row):
                    raise csv.Error("a quotation mark is not closed")
                yield number, row
        except csv.Error as error:
            raise InputError(f"{path}, up to line {number}: {error}") from None

    first = next(below(), None)
    if first is None:
        raise InputError(f"{path}: no rows below the header")
    # R's write.table leaves the column of row names without a heading.
    unnamed = separator in " \t" and len(first[1]) == len(header) + 1 and first[1][-1]
    names = ["", *header] if unnamed else header

    def rows() -> Iterator[tuple[int, list[str]]]:
        for number, row in below():
            if any(row[len(names) :]) or (separator == " " and len(row) < len(names)):
                raise InputError(f"{path}, line {number}: {len(row)} values under a header of {len(names)}")
            if row != header:
                yield number, row if len(row) == len(names) else (row + [""] * len(names))[: len(names)]

    return separator, names, rows()


@dataclass(frozen=True, eq=False)
class Table:
    """A table's cells as text, indexed by line number, with columns by position."""

    path: Path
    separator: str
    header: list[str]
    cells: pd.DataFrame

    def position(self, name: str) -> int | None:
        found = _find(name, self.header)
        if len(found) > 1:
            raise InputError(f"{self.path}: {len(found)} columns are called {name!r}")
        return found[0] if found else None

    def text(self, column: str | int) -> pd.Series:
        """A column with NaN for its missing cells."""
        cells = self.cells[self.position(column) if isinstance(column, str) else column]
        return cells.where(
            ~cells.isin([cell for cell in cells.unique() if len(cell) < 5 and cell.casefold() in MISSING])
        )

    def id_position(self, name: str | None) -> int:
        """The column of that name, else one called id or the like, else the first."""
        found = self.position(name or "id")
        return next(k for k in self.cells if (self.cells[k] != "").any()) if found is None else found

    def ids(self, name: str | None = None) -> pd.Index:
        """The ids, refusing gaps and repeats."""
        ids = self.text(self.id_position(name))
        if ids.hasnans:
            raise InputError(f"{self.path}, line {ids.isna().idxmax()}: no id")
        if not ids.is_unique:
            repeated = ids[ids.duplicated()].iloc[0]
            lines = ", ".join(map(str, ids.index[ids == repeated][:5]))
            raise InputError(
                f"{self.path}: id {repeated!r} is repeated, on lines {lines}; give each individual one row"
            )
        return pd.Index(ids, name="id")

    def number(self, column: str | int, codes: Sequence[str] = ()) -> pd.Series:
        """A column as floats. Text, and a comma that may or may not be a decimal mark, are refused."""
        text = self.text(column)
        text = text.where(~text.isin(codes))
        values = pd.to_numeric(text, errors="coerce").astype(float)
        if (values.isna() != text.isna()).any() or self.separator == ";":
            plain = self._decimal_points(column, text.str.replace("\u2212", "-"))
            values = pd.to_numeric(plain, errors="coerce").astype(float)
        if (wrong := text.notna() & ~np.isfinite(values)).any():
            raise self._fault(column, text, wrong, "is not a number")
        return values

    def numbers(self, columns: Sequence[str]) -> pd.DataFrame:
        return pd.DataFrame({name: self.number(name) for name in columns})

    def _decimal_points(self, column: str | int, text: pd.Series) -> pd.Series:
        commas, points = text.str.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?"), text.str.contains(".", regex=False)
        if commas.any() and points.any():
            rare = commas if commas.sum() < points.sum() else points
            raise self._fault(column, text, rare, "does not use the decimal mark of the rest of its column")
        # The mark that is not the separator's usual decimal mark may be grouping thousands.
        unusual = points if self.separator == ";" else commas
        grouped = text.str.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
        if unusual.any() and grouped[unusual].all():
            raise self._fault(
                column, text, unusual, "may have a decimal mark or a thousands separator; save it without"
            )
        return text.where(~commas, text.str.replace(",", "."))

    def _fault(self, column: str | int, text: pd.Series, where: pd.Series, rule: str) -> InputError:
        name, line = column if isinstance(column, str) else self.header[column], where.idxmax()
        return InputError(f"{self.path}, line {line}: {text[line]!r} in column {name!r} {rule}")


def read_table(path: str | os.PathLike[str], columns: Sequence[str]) -> Table:
    """Read a table whose header holds these columns, in any letter case."""
    separator, header, rows = read_rows(Path(path), columns)
    numbered = dict(rows)
    return Table(Path(path), separator, header, pd.DataFrame(list(numbered.values()), list(numbered), dtype="str"))
