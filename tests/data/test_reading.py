"""A file as people save it gives the clean file's table, or a message that names the cause."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

import onlinrel_jax as ol

BODY = "1.5,red,no\n-2,blue,yes\n30,red,yes\n0.25,green,no\n"
CLEAN = "size,colour,kind\n" + BODY
FRAME = pd.read_csv(io.StringIO(CLEAN))


@pytest.fixture
def read(tmp_path):
    def read(content, label="kind", name="table.csv", **options):
        (path := tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return ol.ClassificationBandit.from_file(path, label, **options)

    return read


VARIANTS = {
    "clean": (CLEAN, {}),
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
    raw = {"standardize": False, "intercept": False, "normalize": False}
    table = read("+1 1:0.5 3:2 \n-1 2:-1\n", None, "heart", **raw)
    assert (table.classes, table.rows.tolist()) == ([-1, 1], [[0.5, 0, 2], [0, -1, 0]])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.replace(",", ";").replace(".", ","), {}, "row 2, column 'size'.*decimal=','"),
        (CLEAN.replace("30", "NA"), {}, "row 4, column 'size', holds 'NA'.*na_values"),
        (CLEAN.replace("30", "?"), {}, "row 4, column 'size', lacks its number"),
        (CLEAN.replace("30,red,yes", "30,red,"), {}, "row 4, column 'kind', is blank"),
        (CLEAN.replace("30,red", "30"), {}, "row 4 has 2 cell"),
        (CLEAN.replace("30,red", "30,5,red"), {}, "row 4 has 4 cell"),
        (CLEAN.replace("1.5", "1,5"), {}, "row 2 has 4 cell"),
        (CLEAN.replace("blue", '"blue'), {}, "row 3 has 2 cell"),
        (CLEAN.replace("colour", "kind"), {}, "'kind' twice"),
        (CLEAN, {"label": "Kind"}, "did you mean 'kind'"),
        (CLEAN, {"label": -1}, "pass header"),
        (CLEAN, {"label": 3}, "columns are 0 to 2"),
        (CLEAN, {"label": None}, "label is missing"),
        ("Things\n" + BODY, {"label": -1}, "title: pass skip_rows"),
        (CLEAN.replace("red", "rosé").encode("cp1252"), {}, "pass its encoding"),
        ("", {}, "empty"),
        (CLEAN.replace("blue", '"blue').replace("green", 'green"'), {}, "row 3.*multiline"),
        ("n;kind\n1.200;a\n950;b", {"decimal": ","}, "row 2.*'1.200'.*thousands"),
        ("n;kind\n,37;a\n,5;b", {}, "decimal=','"),
        ("n,kind\nNA,a\n.,b\nNA,a\n.5,b", {}, "holds 'NA'.*na_values"),
        ("1,0,2\n5,6,7\n8,9,1", {"label": 0, "header": True}, "position and another's name"),
        ("1 1:1 2:2\n0 2:1\n", {"label": 2}, "in LIBSVM it comes first"),
        ("1 1:1 2:2\n0 2:1\n", {"label": None, "na_values": ["2"]}, "for delimited text"),
        ("size,colour,kind\n", {}, "no rows"),
        ("1 1:1 5000:2\n0 2:1\n", {"label": None}, "5,000 features.*limit"),
    ],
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
    with pytest.raises(ol.SettingError, match="spells a label in several ways"):
        read(CLEAN + f"1,red,{twin}\n")


def test_a_parquet_index_is_not_left_out_in_silence(read, capsys):
    read(FRAME.set_index("size").to_parquet(), name="table.parquet")
    assert "left out the index 'size'" in capsys.readouterr().out


def test_a_cell_may_hold_several_lines(read):
    assert len(read(CLEAN.replace("blue", '"dark\nblue"')).rows) == 4
    assert len(read(CLEAN.replace("blue", '"a, b,\nc"'), multiline=True).rows) == 4


def test_labels_that_may_not_be_what_they_seem(read):
    assert read("x,kind\n1,3.1\n2,3.10\n").classes == ["3.1", "3.10"]
    with pytest.warns(UserWarning, match="'NA', which is taken for an arm"):
        read(CLEAN + "1,red,NA\n")
