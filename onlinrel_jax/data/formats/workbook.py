"""Workbooks. A sheet has titles, headers and blank rows as text has, so it is read as text."""

import dataclasses
import io
from typing import Any

import pandas as pd

from onlinrel_jax.core.checks import check_choice, shown
from onlinrel_jax.core.errors import SettingError, at
from onlinrel_jax.data.columns import FEW_ROWS, Column, named_like
from onlinrel_jax.data.formats import delimited
from onlinrel_jax.data.formats.source import HEAD_LINES, Content, Source


def read(source: Source) -> Content:
    from python_calamine import SheetVisibleEnum

    how = source.how
    with source.opened(text=False) as file:
        book = pd.ExcelFile(io.BytesIO(file.read()), engine="calamine")
    with book:
        names = book.sheet_names
        if how.sheet:
            check_choice("sheet", how.sheet, names)
        visible = [
            x.name for x in book.book.sheets_metadata if x.visible == SheetVisibleEnum.Visible
        ]
        wanted = [how.sheet] if how.sheet else [name for name in names if name in visible]
        sheets = pd.read_excel(book, wanted, header=None, dtype=object, na_filter=False)
    name = wanted[0] if len(wanted) == 1 else _chosen(sheets, source)
    cells = sheets[name]
    if how.decimal == ",":  # Cells that are numbers must agree with those that were typed as text.
        cells = cells.map(lambda x: str(x).replace(".", ",") if isinstance(x, float) else str(x))
    text = cells.to_csv(index=False, header=False, sep="\t")
    how = dataclasses.replace(how, delimiter="\t", multiline=True)
    with at(f"sheet {name!r}"):
        if cells.shape[1] < 2:
            raise SettingError("it is empty, or has one column: give each value a cell of its own")
        table, remarks, _ = delimited.read(source._replace(place=text, how=how))
    chosen = [f"read the sheet {name!r}, one of {len(names)}"]
    return Content(table, chosen * (len(names) > 1 and not how.sheet) + remarks)


def _chosen(sheets: dict[str, pd.DataFrame], source: Source) -> str:
    """The first sheet with the columns, unless it may be a note on a later one."""
    key = None if source.how.header is False else source.key
    layouts = {name: _layout(x.iloc[source.how.skip_rows :], key) for name, x in sheets.items()}
    if not (tables := [name for name in sheets if layouts[name]]):
        lacking = f"the column {key!r}" if isinstance(key, str) else "such a table"
        raise SettingError(f"none of its sheets has {lacking}: they are {shown([*sheets])}")
    first = tables[0]
    rivals = [
        x for x in tables if len(sheets[x]) > len(sheets[first]) and layouts[x] != layouts[first]
    ]
    if rivals and _may_be_a_note(sheets[first].iloc[source.how.skip_rows :], key):
        raise SettingError(f"the sheets {shown(tables)} may each hold the table: pass sheet")
    return first


def _may_be_a_note(cells: pd.DataFrame, key: Column | None) -> bool:
    """It is short; or like a list of the columns, it has the name in a row that is no header."""
    widest = max(_first_rows(cells), key=len)
    return len(cells) <= FEW_ROWS or (isinstance(key, str) and not named_like(key, widest))


def _first_rows(cells: pd.DataFrame) -> list[list[str]]:
    rows = [[str(x).strip() for x in row if x != ""] for row in cells.values[:HEAD_LINES]]
    return [row for row in rows if len(row) > 1]


def _layout(cells: pd.DataFrame, key: Column | None) -> Any:
    """The names in a sheet's header, or if none is looked for, its width. None for no table."""
    rows = _first_rows(cells)
    if isinstance(key, str):
        return max((set(row) for row in rows if named_like(key, row)), key=len, default=None)
    width = cells.shape[1]
    return width if len(rows) > 1 and -width <= (key or 0) < width else None
