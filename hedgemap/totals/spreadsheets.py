"""Writes tables as CSV or as a workbook, in which a user's text is never run as a formula."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter

from hedgemap.errors import OutputError
from hedgemap.paths import Location

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_MOST_ROWS, _MOST_CHARACTERS = 2**20, 2**15 - 1
_DECIMALS = 4


def beside(path: Location, table: str) -> Location:
    """Where another table goes, in a format that holds only one."""
    return path.with_stem(f"{path.stem}_{table}")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    # The apostrophe keeps a spreadsheet from running a name as a formula, and the BOM keeps its accents.
    _plain(table).replace(_FORMULA, r"'\1", regex=True).to_csv(path, index=False, encoding="utf-8-sig")


def write_workbook(path: Path, sheets: Mapping[str, Iterable[pd.DataFrame]]) -> None:
    """Each sheet from its batches of rows. One that is too long carries on in another."""
    options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True, "nan_inf_to_errors": True}
    with xlsxwriter.Workbook(path, options) as book:
        for name, batches in sheets.items():
            written = 0
            sheet = None
            for batch in map(_plain, batches):
                sheet = sheet or _add_sheet(book, name, batch)
                for values in batch.astype(object).where(batch.notna(), None).itertuples(index=False, name=None):
                    page, row = divmod(written, _MOST_ROWS - 1)
                    if page and not row:
                        sheet = _add_sheet(book, f"{name} {page + 1}", batch)
                    for column, value in enumerate(values):
                        _write_cell(sheet, row + 1, column, value)
                    written += 1


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    numbers = dict.fromkeys(table.select_dtypes(float), _DECIMALS)
    return pd.DataFrame(table.drop(columns="geometry", errors="ignore")).round(numbers)


def _add_sheet(book: xlsxwriter.Workbook, name: str, like: pd.DataFrame) -> Any:
    sheet = book.add_worksheet(name)
    sheet.freeze_panes(1, 1)
    sheet.set_row(0, None, book.add_format({"bold": True}))
    for column, (heading, values) in enumerate(like.head(100).items()):
        widest = max(len(str(value)) for value in (heading, *values))
        sheet.set_column(column, column, min(widest, 50) + 2)
        _write_cell(sheet, 0, column, heading)
    return sheet


def _write_cell(sheet: Any, row: int, column: int, value: object) -> None:
    if isinstance(value, int | float):
        sheet.write(row, column, value)
    elif value is not None:
        text = str(value)
        if len(text) > _MOST_CHARACTERS:
            raise OutputError(
                f"Row {row} of {sheet.name} has a text of {len(text):,} characters, and a workbook's cell holds "
                f"{_MOST_CHARACTERS:,}. Shorten it, or choose another format."
            )
        if text.startswith("<r>"):
            # XlsxWriter would take this for its own markup if it came in one piece.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, column, text)
