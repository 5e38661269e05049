"""Reads a table from delimited text, Parquet or LIBSVM. Rows keep their numbers in the file."""

import contextlib
import csv
import gzip
import itertools
import os
import re
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pandas as pd

from onlinrel_jax.core.checks import as_count, check_choice, check_flag, suggestion
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data.columns import MOST_FEATURES, Column, as_list, place

# In this order, because a file with tabs or semicolons may also have decimal commas.
_DELIMITERS = ("\t", ";", ",", " ")
_HEAD_LINES = 50


@dataclass(frozen=True)
class FileFormat:
    """How to read a file. docs/data.md describes the options."""

    format: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str = "."
    skip_rows: int = 0
    na_values: Sequence[str] = ()
    encoding: str = "utf-8-sig"
    multiline: bool = False

    def __post_init__(self) -> None:
        if self.format is not None:
            check_choice("format", self.format, ("csv", "parquet", "libsvm"))
        if self.header is not None:
            check_flag("header", self.header)
        if not (
            self.delimiter is None or (isinstance(self.delimiter, str) and len(self.delimiter) == 1)
        ):
            raise SettingError(f"delimiter must be one character, not {self.delimiter!r}")
        check_choice("decimal", self.decimal, (".", ","))
        as_count("skip_rows", self.skip_rows, least=0)
        check_flag("multiline", self.multiline)

    def check_unused(self, format: str) -> None:
        for name in ("delimiter", "decimal", "skip_rows", "na_values"):
            if (value := getattr(self, name)) and value != getattr(FileFormat, name):
                raise SettingError(f"{name} is for delimited text, and this is {format}")


def read_table(
    path: str | os.PathLike[str], key: Column | None, as_text: Collection[Any], how: FileFormat
) -> tuple[pd.DataFrame, list[str]]:
    """The table, and remarks on what was left out of it.

    A `key` column that is given by name implies a header, and shows which line holds it. The
    columns `as_text` are kept as they are written.
    """
    if not isinstance(path, str | os.PathLike):
        raise SettingError(f"path must be a file's name, not {type(path).__name__}")
    path = Path(path).expanduser()
    try:
        if how.format == "parquet" or (not how.format and path.suffix in (".parquet", ".pq")):
            how.check_unused("Parquet")
            return _read_parquet(path)
        with _opened(path, how) as file:
            head = list(itertools.islice(file, how.skip_rows, how.skip_rows + _HEAD_LINES))
        if how.format == "libsvm" or (not how.format and _looks_like_libsvm(head)):
            how.check_unused("LIBSVM")
            if key not in (None, 0, "label"):
                raise SettingError(f"label is {key!r}, but in LIBSVM it comes first: leave it out")
            return _read_libsvm(path), []
        return _read_delimited(path, head, key, as_text, how)
    except SettingError:
        raise
    except ImportError as error:
        raise SettingError("this kind of file needs onlinrel-jax's extra 'data'") from error
    except UnicodeError as error:
        raise SettingError(
            "it is not text in UTF-8: pass its encoding, such as 'cp1252' or 'utf-16'"
        ) from error
    except (OSError, EOFError, ValueError, LookupError, csv.Error) as error:
        raise SettingError(f"cannot read it: {str(error).strip()}") from error


def _opened(path: Path, how: FileFormat) -> IO[str]:
    opener: Any = gzip.open if path.suffix == ".gz" else open
    return opener(path, "rt", encoding=how.encoding)


def _read_parquet(path: Path) -> tuple[pd.DataFrame, list[str]]:
    import pyarrow.parquet  # Here, because it is an extra.

    # Arrow's own allocator would keep twice the table's size after it is freed.
    table = pyarrow.parquet.read_table(path).to_pandas(pyarrow.system_memory_pool())
    pyarrow.default_memory_pool().release_unused()
    remarks = [f"left out the index {name!r}" for name in table.index.names if name is not None]
    table.index = range(1, len(table) + 1)
    return table, remarks


def _looks_like_libsvm(head: list[str]) -> bool:
    lines = [line.partition("#")[0].strip() for line in head]
    sparse = [re.fullmatch(r"[-+.\d]+(\s+\d+:[^\s:]+)*", line) for line in lines if line]
    return all(sparse) and any(":" in line for line in lines)


def _read_libsvm(path: Path) -> pd.DataFrame:
    from sklearn.datasets import load_svmlight_file  # Here, because it is an extra.

    features, labels = load_svmlight_file(str(path))
    if (count := features.shape[1]) > MOST_FEATURES:
        raise SettingError(f"it has {count:,} features, and the limit is {MOST_FEATURES:,}")
    table = pd.DataFrame(features.toarray(), range(1, len(labels) + 1), range(1, count + 1))
    table.insert(0, "label", labels)
    table.attrs["label"] = "label"
    return table


def _read_delimited(
    path: Path, head: list[str], key: Column | None, as_text: Collection[Column], how: FileFormat
) -> tuple[pd.DataFrame, list[str]]:
    has_header = isinstance(key, str) if how.header is None else how.header
    above, delimiter, cells = _first_row(head, key if has_header else None, how)
    names: list[Column] = [(has_header and x) or i for i, x in enumerate(cells)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SettingError(f"the header holds {repeated[0]!r} twice")
    skipped = how.skip_rows + above + has_header
    by_place: dict[Any, Column] = dict(enumerate(names)) | {
        i - len(names): x for i, x in enumerate(names)
    }
    verbatim = {by_place.get(x, x) for x in as_text if isinstance(x, Hashable)}
    with _opened(path, how) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `columns` judges mixed ones.
        warnings.simplefilter("error", pd.errors.ParserWarning)  # It would cut rows short.
        for _ in range(skipped):
            file.readline()
        table = None
        with contextlib.suppress(pd.errors.ParserError, pd.errors.ParserWarning):
            table = pd.read_csv(
                file,
                sep=r"\s+" if delimiter == " " else delimiter,
                names=range(len(names)),
                index_col=False,
                dtype={i: str for i, x in enumerate(names) if x in verbatim},
                decimal=how.decimal,
                keep_default_na=False,
                na_values=["", "?", *as_list(how.na_values)],
                skipinitialspace=True,
                skip_blank_lines=False,
            )
    # pandas pads a short row, which then lacks its last cell.
    if table is None or table.iloc[:, -1].isna().any():
        _check_widths(path, how, delimiter, skipped, len(names))
    if table is None:
        raise SettingError("it has a quotation mark that is never closed")
    table.columns, table.index = pd.Index(names, object), table.index + skipped + 1
    for name, column in table.select_dtypes(exclude=["number", "bool"]).items():
        if not how.multiline:
            _check_quotes(column.astype("string"), delimiter, len(names))
        if how.decimal == "," and name not in verbatim:
            _check_points(column.astype("string"))

    remarks = [f"skipped {above} line(s) above the header"] * (has_header and above > 0)
    if (blank := table.isna().all(axis=1)).any():
        table = table[~blank]
        remarks.append(f"skipped {blank.sum():,} blank row(s)")
    return table, remarks


def _first_row(head: list[str], key: Column | None, how: FileFormat) -> tuple[int, str, list[str]]:
    """How many lines stand above the first row, the delimiter, and the row's cells."""
    candidates = [
        (above, delimiter, cells)
        for above, line in enumerate(head)
        for delimiter in ([how.delimiter] if how.delimiter else _DELIMITERS)
        if len(cells := next(_rows([line], delimiter))) > 1 and any(cells)
    ]
    if not candidates:
        raise SettingError("it is empty, or has one column: for an unusual delimiter, pass it")
    if not isinstance(key, str):
        first = next(above for above, line in enumerate(head) if line.strip(" \t\n,;"))
        if candidates[0][0] > first:
            raise SettingError(
                f"line {how.skip_rows + first + 1} looks like a title: pass skip_rows"
            )
        return candidates[0]
    # A title may hold the name too, but as one of its words, and it is narrower than the table.
    named = [x for x in candidates if key in x[2]]
    if not named:
        names = [cell for cell in candidates[0][2] if cell][:20]
        raise SettingError(
            f"no header holds the column {key!r}: {suggestion(key, names)}; "
            "in a file without a header, give a position, such as 0 or -1"
        )
    return min(named, key=lambda x: (x[1] == " ", -len(x[2])))


def _rows(lines: Any, delimiter: str) -> Iterator[list[str]]:
    lines = (line.replace("\t", " ").strip() for line in lines) if delimiter == " " else lines
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip() for cell in cells]


def _check_widths(path: Path, how: FileFormat, delimiter: str, skipped: int, width: int) -> None:
    with _opened(path, how) as file:
        rows = _rows(itertools.islice(file, skipped, None), delimiter)
        for number, cells in enumerate(rows, start=skipped + 1):
            if any(cells) and len(cells) != width:
                raise SettingError(
                    f"row {number:,} has {len(cells)} cell(s), and the first has {width}: "
                    "mend the row, or if the first is a title, pass skip_rows"
                )


def _check_quotes(text: pd.Series, delimiter: str, width: int) -> None:
    """Two stray quotation marks would make one cell of all the rows between them."""
    broken = text[text.str.contains("\n", regex=False, na=False)]
    if (swallows := broken.str.count(re.escape(delimiter)) >= width - 1).any():
        raise SettingError(
            f"{place(swallows)} opens a quotation that runs over further rows: remove the stray "
            "mark, or pass multiline if the cell is meant so"
        )


def _check_points(text: pd.Series) -> None:
    """Beside decimal commas, 1.200 may be a thousand times 1.2."""
    pointed = text.str.contains(".", regex=False, na=False)
    if pointed.any() and pd.to_numeric(text[pointed], errors="coerce").notna().all():
        raise SettingError(
            f"{place(pointed)} holds {text[pointed].iloc[0]!r}, but decimal is ',': remove "
            "separators of thousands, or list the column in categorical"
        )
