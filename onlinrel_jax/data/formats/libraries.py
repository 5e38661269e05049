"""Formats that a library reads. Each is imported when it is needed, since most are extras."""

import dataclasses
import io
import re
from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data.columns import NUMBERED, check_width
from onlinrel_jax.data.formats import delimited
from onlinrel_jax.data.formats.source import Content, Source

_ATTRIBUTE = r"""(?im)^([ \t]*@attribute\s+('.*?'|".*?"|\S+)\s+)"""


def read_parquet(source: Source) -> Content:
    import pyarrow.parquet

    is_folder = Path(source.place).is_dir()
    with nullcontext(source.place) if is_folder else source.opened(text=False) as file:
        # Arrow's own allocator would keep twice the table's size after it is freed. Beside a null,
        # whole numbers would become floats, which merge long codes.
        table = pyarrow.parquet.read_table(file).to_pandas(
            pyarrow.system_memory_pool(),
            types_mapper={pyarrow.int64(): pd.Int64Dtype(), pyarrow.uint64(): pd.UInt64Dtype()}.get,
        )
    pyarrow.default_memory_pool().release_unused()
    remarks = [f"left out the index {name!r}" for name in table.index.names if name is not None]
    table.index = range(1, len(table) + 1)
    return Content(table, remarks)


def read_libsvm(source: Source) -> Content:
    from sklearn.datasets import load_svmlight_file

    if source.key not in (None, 0, "label"):
        raise SettingError(f"label is {source.key!r}, but in LIBSVM it comes first: leave it out")
    try:
        with source.opened(text=False) as file:
            features, labels = load_svmlight_file(file, zero_based=True, multilabel=True)
    except OverflowError as error:
        raise SettingError("it has a feature whose number is over two billion") from error
    if any(abs(label) >= 2**53 for row in labels for label in row):
        raise SettingError("it has a label of 16 digits or more, which LIBSVM's reader would round")
    first = 0 if 0 in features.indices else 1
    check_width(features.shape[1] - first)
    numbers = range(1, len(labels) + 1), range(first, features.shape[1])
    table = pd.DataFrame(features[:, first:].toarray(), *numbers)
    table.insert(0, "label", [x[0] for x in labels] if {*map(len, labels)} == {1} else labels)
    table.attrs[NUMBERED] = True
    remarks = ["ignored qid"] * any("qid:" in line for line in source.head())
    return Content(table, remarks, {"label": "label"})


def read_arff(source: Source) -> Content:
    import arff

    with source.opened() as file:
        text = "\n".join(file.read().splitlines())
    # The library would cut an integer's decimals off, as Weka does not, and it knows no dates.
    text = re.sub(_ATTRIBUTE + r"integer\b", r"\1numeric", text)
    content = arff.loads(re.sub(_ATTRIBUTE + r"date\b.*", r"\1string", text))
    kinds = {name: kind for name, kind in content["attributes"] if kind != "STRING"}
    names = [name for name, _ in content["attributes"]]
    table = pd.DataFrame(content["data"], range(1, len(content["data"]) + 1), names)
    dtypes = {name: "category" if isinstance(x, list) else float for name, x in kinds.items()}
    return Content(table.astype(dtypes), [])


def read_workbook(source: Source) -> Content:
    """A sheet has titles, headers and blank rows as text has, so it is read as text."""
    with source.opened(text=False) as file:
        book = pd.ExcelFile(io.BytesIO(file.read()), engine="calamine")
    with book:
        sheets = book.sheet_names
        check_choice("sheet", sheet := source.how.sheet or sheets[0], sheets)
        cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
    text = cells.to_csv(index=False, header=False, sep="\t")
    how = dataclasses.replace(source.how, delimiter="\t", multiline=True)
    table, remarks, _ = delimited.read(source._replace(place=text, how=how))
    chosen = [f"read the sheet {sheet!r}, the first of {len(sheets)}"]
    return Content(table, chosen * (len(sheets) > 1 and not source.how.sheet) + remarks)
