"""A file as people save it gives the clean file's table, or a message that names the cause."""

import bz2
import datetime
import gzip
import io
import lzma
import re
import string
import zipfile

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
import zstandard

import onlinrel_jax as ol

BODY = "1.5,red,no\n-2,blue,yes\n30,red,yes\n0.25,green,no\n"
CLEAN = "size,colour,kind\n" + BODY
RAW = {"standardize": False, "intercept": False, "normalize": False}
FRAME = pd.read_csv(io.StringIO(CLEAN))


@pytest.fixture
def read(tmp_path):
    def read(content, label="kind", name="table.csv", **options):
        (path := tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return ol.ClassificationBandit.from_file(path, label, **options)

    return read


ARFF = """% Things
@RELATION things
@attribute size integer
@attribute 'colour' {red, blue, green}
@attribute kind {no, 'yes'}
@data
"""
R_TABLE = """"size" "colour" "kind"
"1" 1.5 "red" "no"
"3" -2 "blue" "yes"
"4" 30 "red" "yes"
"9" 0.25 "green" "no"
"""


def zipped(text):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", text)
    return content.getvalue()


def workbook(frame=FRAME, **options):
    with pd.ExcelWriter(content := io.BytesIO()) as book:
        frame.to_excel(book, sheet_name="Rows", index=False, **options)
        frame[::-1].to_excel(book, sheet_name="Others", index=False)
    return content.getvalue()


def sheets(hidden=None, **cells):
    with pd.ExcelWriter(content := io.BytesIO()) as book:
        for name, rows in cells.items():
            pd.DataFrame(rows).to_excel(book, sheet_name=name, index=False, header=False)
        if hidden:
            sheet = book.sheets[hidden]
            sheet.sheet_state, book.book.active = "hidden", 1
    return content.getvalue()


CELLS = [[*FRAME], *FRAME.values.tolist()]


VARIANTS = {
    "another case": (CLEAN.replace("kind", "KIND"), {}),
    "bzip2": (bz2.compress(CLEAN.encode()), {"name": "table.csv.bz2"}),
    "xz": (lzma.compress(CLEAN.encode()), {"name": "table.csv.xz"}),
    "zip": (zipped(CLEAN), {"name": "table.zip"}),
    "zstandard": (zstandard.compress(CLEAN.encode()), {"name": "table.csv.zst"}),
    "text that is called a workbook": (CLEAN, {"name": "table.xls"}),
    "carriage returns": (CLEAN.replace("\n", "\r"), {}),
    "R": (R_TABLE, {}),
    "R with tabs": (R_TABLE.replace(" ", "\t").replace('"', ""), {}),
    "R by position": (R_TABLE, {"label": 2, "header": True}),
    "ARFF": (ARFF + BODY, {"name": "table.arff"}),
    "packed ARFF": (gzip.compress((ARFF + BODY).encode()), {"name": "t.ARFF.gz", "label": -1}),
    "sparse ARFF": (
        ARFF + "{0 1.5}\n{0 -2,1 blue,2 yes}\n{0 30,2 yes}\n{0 .25,1 green}",
        {"format": "arff"},
    ),
    "Excel": (workbook(), {"name": "table.xlsx"}),
    "Excel with margins": (workbook(startrow=2, startcol=1), {"name": "t.xlsx", "sheet": "Rows"}),
    "Excel after an empty sheet": (sheets(Sheet1=[], Rows=CELLS), {"name": "t.xlsx"}),
    "Excel after a note": (sheets(About=[["By", "me"], ["On", 5]], Rows=CELLS), {"name": "t.xlsx"}),
    "Excel after a note, by position": (
        sheets(About=[["Things"], ["that I own"]], Rows=CELLS[1:]),
        {"name": "t.xlsx", "label": -1},
    ),
    "Excel with a decimal comma as text": (
        sheets(Rows=[CELLS[0], ["1,5", "red", "no"], *CELLS[2:]]),
        {"name": "t.xlsx", "decimal": ","},
    ),
    "ARFF with tabs": (ARFF + BODY.replace(",", "\t"), {"name": "t.arff"}),
    "ARFF with comments": (ARFF + BODY.replace("\n", ", % it's so\n"), {"name": "t.arff"}),
    "Excel after a hidden sheet": (
        sheets("Old", Old=CELLS[:3], Rows=CELLS),
        {"name": "t.xlsx"},
    ),
    "clean": (CLEAN, {}),
    "no header, and a comma after each row": (BODY.replace("\n", ",\n"), {"label": -1}),
    "mark and CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "semicolons": (CLEAN.replace(",", ";"), {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "aligned": (CLEAN.replace(",", "   ").replace("\n", " \n  "), {}),
    "spaces": (CLEAN.replace(",", " , "), {}),
    "blank rows": ("\n" + CLEAN.replace("\n", "\n\n,,\n  \n"), {}),
    "title": ("Every kind of thing, 2024\n\n" + CLEAN, {}),
    "padded title": ("Things,,\n" + CLEAN, {}),
    "trailing commas": (CLEAN.replace("\n", ",\n"), {}),
    "saved index": (FRAME.to_csv(), {}),
    "quoted": (FRAME.to_csv(index=False, quoting=1), {}),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
    "no header": (BODY, {"label": -1}),
    "header asked for": (CLEAN, {"label": 2, "header": True}),
    "gzip": (gzip.compress(CLEAN.encode()), {"name": "table.csv.gz"}),
    "parquet": (FRAME.to_parquet(), {"name": "table.parquet"}),
    "UTF-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_reads_as_the_clean_table(read, variant, capsys):
    content, options = VARIANTS[variant]
    table, clean = (
        read(content, **options),
        ol.ClassificationBandit(FRAME.iloc[:, :2], FRAME["kind"]),
    )
    np.testing.assert_array_equal(table.rows, clean.rows)
    np.testing.assert_array_equal(table.labels, [0, 1, 1, 0])
    assert "4 rows, 5 features, 2 classes (no, yes)" in capsys.readouterr().out


def test_what_is_left_out_or_filled_is_stated(read, capsys):
    read("Things\n" + CLEAN.replace("blue", "?").replace("30", "") + "\n", missing="mean")
    printed = capsys.readouterr().out
    for remark in [
        "1 line(s) above",
        "1 blank row",
        "colour: 1 missing",
        "size: 1 missing, filled",
    ]:
        assert remark in printed


def test_codes_stay_as_they_are_written(read):
    table = read("zip,flag,kind\n01,t,0\n1,f,1\n01,t,1\n", categorical=["zip"], intercept=False)
    assert table.record["features"] == ["zip=01", "zip=1", "flag=f", "flag=t"]


def test_libsvm(read):
    table = read("+1 1:0.5 3:2 \n-1 2:-1\n", None, "heart", **RAW)
    assert (table.classes, table.rows.tolist()) == ([-1, 1], [[0.5, 0, 2], [0, -1, 0]])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.replace(",", ";").replace(".", ","), {}, "row 2, column 'size'.*decimal=','"),
        (CLEAN.replace("30", "NA"), {}, "row 4, column 'size', lacks its number"),
        (CLEAN.replace("30", "many"), {}, "row 4, column 'size', holds 'many'.*na_values"),
        ("n,c,kind\n1,5,red,no\n3,5,blue,yes", {}, "row 2 has 4 cell"),
        ("day,kind\n2024-01-31,a\n2024-02-01 10:00,b", {}, "'day' holds times"),
        (ARFF + BODY, {}, "looks like ARFF"),
        ('{"size": 1, "kind": "a"}\n{"size": 2, "kind": "b"}', {"label": -1}, "looks like JSON"),
        ("<html>\n<td>a, b</td>", {"label": -1}, "looks like XML"),
        ("2 | size:3 heat:1.5\n1 | size:4 heat:2\n", {"label": 0}, "looks like Vowpal Wabbit"),
        ("2:1:0.5 | blue tall\n1:0:0.5 | red\n", {"label": 0}, "looks like Vowpal Wabbit"),
        (workbook(), {}, "suffix of its kind"),
        (CLEAN, {"sheet": "Rows"}, "sheet is for a workbook"),
        ("1 1:1 4000000000:2\n0 2:1\n", {"label": None}, "over two billion"),
        ("1 0:1 2:2\n0 2:1\n", {"label": None, "drop": [3]}, "no feature has that number"),
        ("x,Kind,KIND\n1,a,b\n2,b,a", {}, "there is no column 'kind'"),
        (CLEAN.replace("30", "?"), {}, "row 4, column 'size', lacks its number"),
        (CLEAN.replace("30,red,yes", "30,red,"), {}, "row 4, column 'kind', is blank"),
        (CLEAN.replace("30,red", "30"), {}, "row 4 has 2 cell"),
        (CLEAN.replace("30,red", "30,5,red"), {}, "row 4 has 4 cell"),
        (CLEAN.replace("1.5", "1,5"), {}, "row 2 has 4 cell"),
        (CLEAN.replace("blue", '"blue'), {}, "row 3 has 2 cell"),
        (CLEAN.replace("colour", "kind"), {}, "'kind' twice"),
        (CLEAN, {"label": "kinds"}, "did you mean 'kind'"),
        (CLEAN, {"label": -1}, "pass header"),
        (CLEAN, {"label": 3}, "columns are 0 to 2"),
        (CLEAN, {"label": None}, "label is missing"),
        ("Things\n" + BODY, {"label": -1}, "title: pass skip_rows"),
        (CLEAN.replace("red", "rosé").encode("cp1252"), {}, "pass its encoding"),
        ("", {}, "empty"),
        (CLEAN.replace("blue", '"blue').replace("green", 'green"'), {}, "row 3.*multiline"),
        ("n;kind\n1.200;a\n950;b", {"decimal": ","}, "row 2.*'1.200'.*thousands"),
        ("n,kind\n5-,a\n7-,b", {}, "holds '5-' among numbers"),
        ("n;kind\n,37;a\n,5;b", {}, "decimal=','"),
        ("n,kind\nNA,a\n.,b\nNA,a\n.5,b", {}, "holds '.'.*na_values"),
        ("1,0,2\n5,6,7\n8,9,1", {"label": 0, "header": True}, "position and another's name"),
        ("1 1:1 2:2\n0 2:1\n", {"label": 2}, "in LIBSVM it comes first"),
        ("1 1:1 2:2\n0 2:1\n", {"label": None, "na_values": ["2"]}, "for delimited text"),
        ("size,colour,kind\n", {}, "no rows"),
        ("1 1:1 5000:2\n0 2:1\n", {"label": None}, "5,000 features.*limit"),
    ],
    ids=lambda x: x[:40] if isinstance(x, str) else "",
)
def test_a_file_that_is_ambiguous_is_refused_with_the_cause(read, content, options, message):
    with pytest.raises(ol.SettingError, match=f"table.csv: .*{message}"):
        read(content, **options)


def test_values_that_look_the_same_are_one_value(read):
    table = read("town,kind\nSão Paulo,né\nSão\u00a0Paulo,ne\u0301\nSa\u0303o  Paulo,other\n")
    assert table.classes == ["né", "other"]
    assert table.record["features"] == ["town=São Paulo", "intercept"]


@pytest.mark.parametrize("twin", ["YES", "yes.", "ｙｅｓ"])
def test_a_label_in_two_spellings_is_refused(read, twin):
    with pytest.raises(ol.SettingError, match="'kind' spells a value in several ways"):
        read(CLEAN + f"1,red,{twin}\n")


@pytest.mark.parametrize(
    "twins", [["OSLO", "Oslo"], ["Oslo", "Oslo."], ["Le Mans", "LeMans"], ["Y", "y"]]
)
@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_a_category_in_two_spellings_is_refused_unless_they_are_codes(read, twins, name):
    frame = pd.DataFrame({"town": pd.Categorical(twins), "kind": [0, 1]})
    saved = {"t.csv": frame.to_csv(), "t.xlsx": workbook(frame), "t.parquet": frame.to_parquet()}
    with pytest.raises(ol.SettingError, match=re.escape(f"several ways: {twins}")):
        read(saved[name], name=name)
    table = read(saved[name], name=name, categorical=["town"], **RAW)
    assert table.record["features"] == [f"town={x}" for x in twins]


def test_the_letters_of_an_alphabet_keep_their_case(read):
    rows = "".join(f"1,{letter}\n" for letter in 2 * string.ascii_letters)
    assert len(read("x,kind\n" + rows).classes) == 52


def test_a_parquet_index_is_not_left_out_in_silence(read, capsys):
    read(FRAME.set_index("size").to_parquet(), name="table.parquet")
    assert "left out the index 'size'" in capsys.readouterr().out


def test_a_cell_may_hold_several_lines(read):
    assert len(read(CLEAN.replace("blue", '"dark\nblue"')).rows) == 4
    assert len(read(CLEAN.replace("blue", '"a, b,\nc"'), multiline=True).rows) == 4


def test_labels_that_may_not_be_what_they_seem(read):
    assert read("x,kind\n1,3.1\n2,3.10\n").classes == ["3.1", "3.10"]
    with pytest.raises(ol.SettingError, match=r"row 6, column 'kind', holds 'NA'.*categorical"):
        read(CLEAN + "1,red,NA\n")
    assert read(CLEAN + "1,red,NA\n", categorical=["kind"]).classes == ["NA", "no", "yes"]


@pytest.mark.parametrize("qid", ["", " qid:3"])
def test_libsvm_keeps_the_numbers_of_its_features(read, qid, capsys):
    table = read(f"1{qid} 0:5 1:6 2:7\n2{qid} 2:8\n", None, drop=[1], **RAW)
    assert (table.record["features"], table.rows.tolist()) == (["0", "2"], [[5, 7], [0, 8]])
    assert ("ignored qid" in capsys.readouterr().out) == bool(qid)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('x,kind\n1,4\n2,"4,5"\n3,"5, 6"\n', {}),
        ("x,kind\n1,4\n2,4|5\n3,5|6\n", {"label_separator": "|"}),
        (pd.DataFrame({"x": [1, 2, 3], "kind": [[4], [4, 5], [5, 6]]}).to_csv(index=False), {}),
        (
            pd.DataFrame({"x": [1, 2, 3], "kind": [[4], [4, 5], [5, 6]]}).to_parquet(),
            {"format": "parquet"},
        ),
        ("4 1:1\r4,5 1:2\r5,6 1:3\r", {"label": None}),
        ("4 | x:1\n4,5 | x:2\n5,6 'tag| x:3\n", {"label": None, "format": "vw"}),
    ],
    ids=["commas", "bars", "printed", "parquet", "libsvm", "vw"],
)
def test_several_labels_in_a_row(read, content, options):
    table = read(content, **options, **RAW)
    assert (table.classes, table.rows.tolist()) == ([4, 5, 6], [[1], [2], [3]])
    np.testing.assert_array_equal(table.labels, [[1, 0, 0], [1, 1, 0], [0, 1, 1]])


def test_words_with_commas_are_lists_only_if_that_is_plain(read):
    assert read('x,kind\n1,cat\n2,dog\n3,"cat, dog"').classes == ["cat", "dog"]
    assert read('x,kind\n1,"Salem, OR"\n2,"Bend, OR"').classes == ["Bend, OR", "Salem, OR"]
    assert read('x,kind\n1,"[4, 5]"\n2,[4]').classes == [4, 5]
    assert read("x;kind\n1;4\n2;4,5", decimal=",").classes == ["4", "4,5"]


def test_a_column_of_rewards_for_each_arm(read):
    table = read("a,x,b\n0.5,1,2\n-1,2,0\n", None, rewards=["b", "a"], **RAW)
    assert (table.classes, table.rows.tolist()) == (["b", "a"], [[1], [2]])
    assert table.labels.tolist() == [[2, 0.5], [0, -1]]


def test_na_among_numbers_is_missing_also_beside_decimal_commas(read):
    table = read("x;kind\n1,5;a\nNA;b\n2,5;a", decimal=",", missing="mean", **RAW)
    assert table.rows.ravel().tolist() == [1.5, 2, 2.5]


def test_a_late_word_does_not_respell_the_cells_before_it(read):
    header = ",".join(f"x{i}" for i in range(40)) + ",flag,kind\n"
    rows = "0," * 40 + "TRUE,a\n" + "0," * 40 + "FALSE,b\n"
    table = read(header + 20_000 * rows + "0," * 40 + "unknown,a\n", features=["flag"], **RAW)
    assert table.record["features"] == ["flag=FALSE", "flag=TRUE", "flag=unknown"]


def test_long_codes_stay_distinct(read):
    assert read(f"x,kind\n1,{10**20 + 1}\n2,{10**20 + 2}").classes == [10**20 + 1, 10**20 + 2]
    codes = pyarrow.table({"code": [2**60 + 1, 2**60 + 2, None], "kind": [0, 1, 0]})
    pyarrow.parquet.write_table(codes, content := io.BytesIO())
    table = read(content.getvalue(), name="t.parquet", categorical=["code"], **RAW)
    assert table.record["features"] == [f"code={2**60 + 1}", f"code={2**60 + 2}", "code=?"]


DAYS = FRAME.assign(day=datetime.date(2024, 1, 31))
MANY = ",".join(f"x{i}" for i in range(30_000)) + ",kind\n" + "1," * 30_000 + "a\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("days.parquet", DAYS.to_parquet(), "'day' holds times"),
        ("days.xlsx", workbook(DAYS), "'day' holds times"),
        ("damaged.csv.gz", gzip.compress(CLEAN.encode())[:10] + 60 * b"\xff", "cannot read it"),
        ("damaged.csv.xz", CLEAN, "cannot read it"),
        ("damaged.xlsx", workbook()[:500], "cannot read it"),
        ("damaged.arff", ARFF + "1,pink,no", "cannot read it.*pink"),
        ("things.rds", gzip.compress(b"X\n"), "R's own format"),
        ("wide.csv", MANY, "30,000 features"),
        ("early.csv", CLEAN.replace("blue", "b" * 5_000_000), "a cell of over"),
        ("late.csv", CLEAN + 20 * BODY + f"1,{'b' * 5_000_000},no", "a cell of 5,000,000"),
        ("number.csv", CLEAN + 20 * BODY + f"{'b' * 5_000_000},red,no", "among numbers"),
        ("spaces.csv", CLEAN + f"1{' ' * 20_000}x,red,no", "among numbers"),
    ],
    ids=lambda x: x if isinstance(x, str) and len(x) < 20 else "",
)
def test_a_refusal_is_short_and_names_the_cause(read, name, content, message):
    with pytest.raises(ol.SettingError, match=message) as caught:
        read(content, name=name)
    assert len(str(caught.value)) < 500


@pytest.mark.parametrize("cell", ["a;b", "a\tb", '"a\nb"'])
def test_text_in_the_first_row_does_not_decide_the_delimiter(read, cell):
    table = read(BODY.replace("red", cell, 1), -1, **RAW)
    assert (table.rows[:, 0].tolist(), table.classes) == ([1.5, -2, 30, 0.25], ["no", "yes"])


def test_times_of_day_are_not_taken_for_libsvm(read):
    assert read("12:30,5,0\n13:45,6,1\n", -1, drop=[0], **RAW).rows.tolist() == [[5], [6]]


@pytest.mark.parametrize(
    "cells",
    ["4 4,5 3,5", "1,3 2,7", "900 1,200", "cat cat,dog", "cat,dog dog,hen", "cat dog cat|dog"],
)
def test_a_cell_that_may_be_one_label_or_several_is_refused(read, cells):
    text = "x\tkind\n" + "".join(f"1\t{cell}\n" for cell in cells.split())
    with pytest.raises(ol.SettingError, match="one label or several: pass label_separator"):
        read(text)
    assert read(text, label_separator="").classes == sorted(cells.split())


@pytest.mark.parametrize(
    "text", ["colour,kind\n" + 15 * "red,no\nblue,yes\n", "0,1,2\n" + 15 * "5,6,0\n7,8,1\n"]
)
def test_a_header_is_not_taken_for_a_row(read, text):
    with pytest.raises(ol.SettingError, match="row 1 looks like a header"):
        read(text, -1)
    assert [len(read(text, -1, header=x).rows) for x in (True, False)] == [30, 31]


@pytest.mark.parametrize(
    ("cells", "label", "message"),
    [
        ({"A": [], "B": CELLS}, "sort", r"none of its sheets has the column 'sort'.*'A', 'B'"),
        ({"Key": [["size", "in m"], ["kind", "class"]], "B": CELLS}, "kind", "'Key', 'B'.*sheet"),
        ({"About": [["By", "me"], ["On", 5]], "B": CELLS[1:]}, -1, "'About', 'B'.*pass sheet"),
        ({"A": [["size,kind"], ["1,no"]]}, "kind", "sheet 'A'.*a cell of its own"),
    ],
)
def test_a_workbook_whose_table_is_not_plain_names_its_sheets(read, cells, label, message):
    with pytest.raises(ol.SettingError, match=message):
        read(sheets(**cells), label, "t.xlsx")


def test_a_table_on_the_first_sheet_is_read_whatever_follows(read):
    book = sheets(Rows=CELLS + 9 * CELLS[1:], Raw=[["kind", "source"]] * 100)
    assert len(read(book, name="t.xlsx").rows) == 40


DECLARED = r"""
@relation all of my things
@attribute 'start date' numeric
@attribute "Birth Date" {1,2}
@attribute 'an integer' integer [0,8]
@ATTRIBUTE\t'o\'clock'\tREAL[0.0, 9.0] % in hours
@attribute 'home town'{'New York' , 'new york'} % as {typed}
@attribute code string
@attribute seen date 'yyyy-MM-dd'
@attribute kind {hid,hId,NA,'1,2'}
@data
1.5,1,3,4,'New York',7,2024-01-01,hid
2.5,2,0.5,5,'new york',7,2024-01-02,hId
0,2,0,0,'new york',7,2024-01-02,NA
0,2,0,0,'new york',7,2024-01-02,'1,2'
""".replace(r"\t", "\t")


def test_arff_is_read_as_it_is_declared(read):
    table = read(DECLARED, name="t.arff", drop=["seen"], **RAW)
    assert dict(zip(table.record["features"], table.rows[:2].T.tolist(), strict=True)) == {
        "start date": [1.5, 2.5],
        "Birth Date=1": [1, 0],
        "Birth Date=2": [0, 1],
        "an integer": [3, 0.5],
        "o'clock": [4, 5],
        "home town=New York": [1, 0],
        "home town=new york": [0, 1],
        "code=7": [1, 1],
    }
    assert [table.classes[arm] for arm in table.labels] == ["hid", "hId", "NA", "1,2"]
    with pytest.raises(ol.SettingError, match="line 8 must declare a name, in quotes"):
        read(DECLARED.replace("code", "post code"), name="t.arff")
    with pytest.raises(ol.SettingError, match="line 12 ends in a weight"):
        read(DECLARED.replace(",hid\n", ",hid,{2}\n"), name="t.arff")


def test_many_rows_with_several_labels(read):
    typed = ol.ClassificationBandit(np.arange(30)[:, None], [[0], [1, 2], [2]] * 10)
    table = read(10 * "0 | x:1\n1,2 | x:2\n2 | x:3\n", None, "t.vw")
    for labels in (typed.labels, table.labels):
        np.testing.assert_array_equal(labels, [[1, 0, 0], [0, 1, 1], [0, 0, 1]] * 10)
