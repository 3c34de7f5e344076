"""Files as other programs write them: each is read, or is refused for what it is."""

import bz2
import gzip
import io
import json
import os
import pickle
import sys
import zipfile
from datetime import date, datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import leastloss as ll
from leastloss.cli import main
from leastloss.io.read import read_blocks, read_table
from leastloss.tables import limits
from leastloss.utils.errors import InputError

CSV = "x,s\n" + "0,A\n2,A\n10,B\n12,B\n" * 5


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return file.getvalue()


def escaped(cell, separator):
    """A cell as Spark writes it."""
    if not set(cell) & set(f'{separator}"\n'):
        return cell
    return '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"'


@pytest.fixture
def items(tmp_path, monkeypatch):
    """The column `item` of some text, read in blocks of a given size."""

    def items(text, size, encoding="utf-8"):
        monkeypatch.setattr(limits, "BLOCK_BYTES", size)
        (tmp_path / "a").write_bytes(text.encode(encoding))
        return [cell for table in read_blocks(tmp_path / "a", ["item"]) for cell in table.texts("item")]

    return items


@pytest.mark.parametrize("size", [10, 10**6])
def test_quotes_escaped_by_backslashes(items, size):
    """The first cell with a quote comes after those whose backslashes it decides."""
    text = 'n,item\n1,C:\\dir\\\n2,"C:\\\\dir, x\\\\"\n3,""\n4,"a 27\\" monitor"\n5,"a\\\\\\"b"\n6,"\\""\n7,"a\nb\\""\n'
    assert items(text, size) == ["C:\\dir\\", "C:\\dir, x\\", "", 'a 27" monitor', 'a\\"b', '"', 'a\nb"']


@pytest.mark.slow
@settings(max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('x,\t"\\\n', max_size=4), max_size=5), st.sampled_from(",\t"), st.sampled_from([5, 10**6]))
def test_whatever_is_written_with_backslashes_is_read_back(items, cells, separator, size):
    cells = [*(f"a{cell}" for cell in cells), '27" wide']
    rows = [f"{number}{separator}{escaped(cell, separator)}\n" for number, cell in enumerate(cells)]
    assert items(f"n{separator}item\n" + "".join(rows), size) == cells


@pytest.mark.parametrize("size", [10, 10**6])
@pytest.mark.parametrize(
    "cells", [["C:\\dir\\"], ["C:\\dir\\", "\\\\host\\"], ["\\1,000", "1,000\\", "원"], ['{"a": "b\\"c"}', "\\"]]
)
def test_a_backslash_in_a_file_that_follows_the_standard_is_itself(items, cells, size):
    text = pd.DataFrame({"item": cells, "n": "a"}).to_csv(index=False, quoting=1)
    assert items(text, size) == items(text, size, "cp949") == cells


def test_lines_are_counted_through_backslashes(read):
    table = read('n,item\n1,"a\n\\"b"\n2,c\n')
    assert (table.place(1), "as a quote" in table.notes[0]) == ("loans.csv, line 4", True)
    with pytest.raises(InputError, match="line 3: the header has 2 cells"):
        read('n,item\n1,"C:\\"\n2\n')


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2.5,good\n1,3,bad\n4,7,good\n", ["risk", "amount"]),
        ("5,2024-01-31,good\n1,2024-02-01,bad\n4,2024-02-03,good\n", ["good"]),
        ("?;1,5;good\n1;3,5;bad\n4;7;good\n", ["risk"]),
        ("p,x,s\ne,x,y\ne,b,s\np,x,y\n", ["risk"]),
        ("ham\tsee you\nspam\twin now\nham\tlunch\n", ["label"]),
        ("7\n8\n3\n", ["amount"]),
    ],
)
def test_no_header(read, text, expected):
    with pytest.raises(InputError, match=r"line 1: .* is a case, .* Add a row of names above it, and keep this row"):
        read(text, expected)


@pytest.mark.parametrize(
    "text",
    [
        "age,sex\n5,m\n6,m\n",
        "0,1,2\n0,1,5\n1,1,2\n",
        "shop,2023,2024\na,1,2\nb,3,4\n",
        "shop,2024-01,2024-02,2024-03\na,1,2,3\nb,3,4,5\n",
        "400,402.5,405,410,420,450\n1,2,3,4,5,6\n",
        "30,age\n1,2\n3,4\n",
        "risk,30,60\na,1,2\nb,3,4\n",
        "message\nsee you at noon\nwin a big prize\n",
    ],
)
def test_names_that_only_resemble_a_case(read, text):
    assert read(text, ["risk"]).names == tuple(text.partition("\n")[0].split(","))


@pytest.mark.parametrize(
    "text",
    [
        "amount risk\n5 good\n7 bad\n",
        "  amount   risk \n     5   good\n    17    bad \n",
        '"amount" "risk"\n"1" 5 "very good"\n"2" 7 "bad"\n',
        "amount risk\n5,5 good\n7,25 bad\n",
        "A11 6 1169 1\nA12 48 5951 2\n",
    ],
)
def test_separated_by_spaces(read, text):
    with pytest.raises(InputError, match="separated by spaces"):
        read(text, ["risk"])


@pytest.mark.parametrize(
    ("content", "what"),
    [
        ('<html xmlns:o="urn:schemas-microsoft-com:office:office">\n<table><tr><td>x</td></tr>', "a web page"),
        ("\ufeff\r\n<!-- report -->\n<TABLE border=1><TR><TD>x", "a web page"),
        ("<!DOCTYPE html>\n<table>".encode("utf-16"), "a web page"),
        ("MIME-Version: 1.0\r\nX-Document-Type: Workbook\r\n\r\n", "a web page"),
        ('<?xml version="1.0"?>\n<Workbook>', "an XML document"),
        ("% loans, 1994\n\n@RELATION loans\n@attribute x numeric\n@data\n1\n", "an ARFF file.*@attribute names"),
        ('# Loans\nstate = "s"\n', "a problem file"),
        (b"%PDF-1.7\n", "a PDF"),
        (pickle.dumps({"x": [1]}), "a Python pickle"),
        (bz2.compress(CSV.encode()), "an archive.*Unpack"),
        (zipped({"a.csv.gz": gzip.compress(CSV.encode())}), "an archive.*Unpack"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), "a zip of several files: 'a.csv', 'b.csv'"),
        (zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2), "a zip .* another method"),
        (zipped({"a.csv": CSV}).replace(b"\x14\0\0\0\x08", b"\x14\0\x01\0\x08"), "a zip with a password"),
        (zipped({"a.csv": CSV}, zipfile.ZIP_STORED).replace(b"12,B", b"13,B"), "a damaged or incomplete zip"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("a") else "",
)
def test_another_format_is_named(read, content, what):
    with pytest.raises(InputError, match=f"loans.csv is {what}"):
        read(content)


@pytest.fixture
def files(run):
    Path("a.csv").write_text(CSV)
    Path("p.toml").write_text('state = "s"\nmodel = "naive"\n')
    ll.Problem.load("p.toml").fit("a.csv", evaluate=False).save("x.policy")
    pd.read_csv("a.csv").to_parquet("a.parquet")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compare p.toml x.policy", "x.policy is a policy file, not a table"),
        ("decide x.policy p.toml", "p.toml is a problem file, not a table"),
        ("compare x.policy a.csv", "x.policy is a policy file, not a problem file"),
        ("fit a.parquet p.toml", "a.parquet is a table, not a problem file"),
    ],
)
def test_a_file_in_the_wrong_place_is_named(run, files, command, message):
    status, _, err = run(*command.split())
    assert (status, message in err, "CSV" in err) == (2, True, False)


def test_a_path_is_no_pattern_on_windows(files, monkeypatch):
    Path("loans[1].csv").write_text("x\n12\n")
    Path("loans1.csv").write_text("x\n0\n")
    monkeypatch.setattr("typer.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["leastloss", "decide", "x.policy", "loans[1].csv", "-o", "out.csv"])
    with pytest.raises(SystemExit):
        main()
    assert pd.read_csv("out.csv").action.tolist() == ["B"]


def test_a_zip_of_one_table(read, contents, workbook):
    rows = {"x": ["1"], "s": ["가"]}
    for table in (
        "x,s\n1,가\n".encode("cp949"),
        workbook(A=[["x", "s"], ["1", "가"]]),
        pd.DataFrame(rows).to_parquet(),
    ):
        beside = {"data/": "", "README.txt": "Loans", "__MACOSX/data/._a": "\0", "data/.DS_Store": "\0"}
        assert contents(read(zipped({"data/a": table}))) == contents(read(zipped(beside | {"data/a": table}))) == rows


def test_a_zip_has_the_limits_of_what_it_holds(read, workbook, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_ROW", 1_000_000)
    monkeypatch.setattr(limits, "LARGEST_WORKBOOK", 1_000_000)
    with pytest.raises(InputError, match="line 2: the row is longer than the limit"):
        read(zipped({"a.csv": "x,y\n1," + "a" * 5_000_000}))
    swollen = workbook(A=[["x"]]) + bytes(5_000_000)
    for content in (zipped({"a.xlsx": swollen}), gzip.compress(swollen)):
        with pytest.raises(InputError, match="unpacks to more than the limit of 1 MB"):
            read(content)


def test_only_the_committed_parts_of_a_stream_are_read(tmp_path):
    (log := tmp_path / "_spark_metadata").mkdir()
    (tmp_path / "day=1").mkdir()
    for number in range(6):
        (tmp_path / "day=1" / f"part-{number} a.csv").write_text(f"x\n{number}\n")
    for batch, numbers in {"8": [0], "9.compact": [1, 2], "10": [4], ".11.tmp": [5]}.items():
        parts = [{"path": f"s3://moved/day=1/part-{number}%20a.csv", "action": "add"} for number in numbers]
        (log / batch).write_text("\n".join(["v1", *map(json.dumps, parts)]))
    assert read_table(tmp_path).numbers("x").values.tolist() == [1, 2, 4]
    (log / "11").write_text("v2\n")
    with pytest.raises(InputError, match="11 should list the parts"):
        read_table(tmp_path)


SURVEY = pd.DataFrame(
    {
        "risk": [1.0, 2, 1, 2],
        "agree": [1.0, 3, 4, 5],
        "age": [30, 99, 45.5, np.nan],
        "born": [date(1970, 1, 2)] * 3 + [None],
        "seen": [datetime(1970, 1, 2, 12)] * 4,
        "town": ["서울", "", "Århus", "a"],
    }
)
LABELS = {"risk": {1: "good", 2: "bad"}, "agree": {1: "not at all", 5: "fully"}}


def check_survey(table, ages):
    assert list(map(table.kind, table.names)) == ["category", "number", "number", "date", "date", "category"]
    assert table.texts("risk").to_list() == ["good", "bad", "good", "bad"]
    assert table.texts("town").to_list() == SURVEY.town.tolist()
    found = [*(table.numbers(name).values for name in table.names[:3]), table.dates("born")[0], table.dates("seen")[0]]
    np.testing.assert_equal(found, [[1, 2, 1, 2], [1, 3, 4, 5], ages, [1, 1, 1, np.nan], [1.5] * 4])


@pytest.mark.parametrize("compress", [False, True])
def test_spss(tmp_path, read, compress):
    labels, missing = LABELS | {"age": {99: "refused"}}, {"age": [99]}
    pyreadstat.write_sav(
        SURVEY, tmp_path / "a", compress=compress, variable_value_labels=labels, missing_ranges=missing
    )
    for table in (read_table(tmp_path / "a"), read(zipped({"a.sav": (tmp_path / "a").read_bytes()}))):
        check_survey(table, [30, np.nan, 45.5, np.nan])


def test_stata(tmp_path):
    rows = SURVEY.astype({"risk": "int32", "agree": "int32"}).assign(age=[30, "a", 45.5, np.nan])
    pyreadstat.write_dta(rows, tmp_path / "a", variable_value_labels=LABELS, missing_user_values={"age": ["a"]})
    check_survey(read_table(tmp_path / "a"), [30, np.nan, 45.5, np.nan])


@pytest.mark.parametrize("version", [114, 118])
def test_stata_dates_as_pandas_writes_them(tmp_path, version):
    formats = {name: name for name in ("tc", "td", "tm", "tq", "ty")}
    rows = pd.DataFrame(dict.fromkeys(formats, pd.to_datetime(["1971-01-01", None])))
    rows.to_stata(tmp_path / "a", convert_dates=formats, version=version, write_index=False)
    np.testing.assert_equal([read_table(tmp_path / "a").dates(name).values for name in formats], [[365, np.nan]] * 5)


@pytest.mark.parametrize(("writer", "display"), [("xport", "YYMMDDN8."), ("xport", "MONYY7."), ("dta", "%tdDD/NN/YY")])
def test_days_from_1960_in_any_format_of_display(tmp_path, writer, display):
    rows = pd.DataFrame({"day": [3654.0], "n": [3654.0]})
    getattr(pyreadstat, f"write_{writer}")(rows, tmp_path / "a", variable_format={"day": display})
    table = read_table(tmp_path / "a")
    assert (table.series("day").to_list(), table.numbers("n").values.tolist()) == ([date(1970, 1, 2)], [3654])


def test_a_statistical_file_that_cannot_be_read(tmp_path, read, monkeypatch):
    pyreadstat.write_sav(SURVEY, tmp_path / "a")
    content = (tmp_path / "a").read_bytes()
    with pytest.raises(InputError, match="ReadStat failed to read"):
        read(content[:300])
    monkeypatch.setattr(limits, "MOST_WORKBOOK_CELLS", 20)
    with pytest.raises(InputError, match="more than the limit of 20 cells"):
        read(content)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match="pip install pyreadstat"):
        read(content)
