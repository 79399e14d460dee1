import io
import random
import zipfile
from datetime import datetime
from importlib.resources import files

import numpy as np
import openpyxl
import pandas as pd
import pytest

from utpa_sim.tables import TableError, read_table
from utpa_sim.tables.text import csv_text

CLEAN = "year,débit\n1871,1120.5\n1872,963\n1873,-1210.25\n"
VALUES = [[1871, 1120.5], [1872, 963], [1873, -1210.25]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(text, *names, **options):
    return read_table(text.encode() if isinstance(text, str) else text, **options).select(*names)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    output = io.BytesIO()
    book.save(output)
    return output.getvalue()


def workbook_with_far_cell(value):
    book, output = openpyxl.Workbook(), io.BytesIO()
    for row in [["year", "débit"], *VALUES]:
        book.active.append(row)
    book.active["XFD1048576"] = value
    book.active["XFD1048576"].number_format = "0.00"
    book.save(output)
    return output.getvalue()


SAVED_AS = {
    "a formatted cell far away": workbook_with_far_cell(None),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "    "),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": 'year,débit\n1871,"1120,5"\n1872,963\n1873,"-1210,25"\n',
    "thousands commas": 'year,débit\n1871,"1,120.5"\n1872,963\n1873,"-1,210.25"\n',
    "thousands points": "year;débit\n1871;1.120,5\n1872;963\n1873;-1.210,25\n",
    "thousands spaces": "year;débit\n1871;1\u202f120,5\n1872;963\n1873;−1\u00a0210,25\n",
    "thousands apostrophes": "year;débit\n1871;1’120.5\n1872;963\n1873;-1'210.25\n",
    "currency": 'year,débit\n1871,"$1,120.50"\n1872,$963.00\n1873,"($1,210.25)"\n',
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-32": CLEAN.encode("utf-32"),
    "tabs and spaces mixed": CLEAN.replace(",", " \t\t"),
    "Markdown": "| year | débit |\n|:--|--:|\n| 1871 | 1120.5 |\n| 1872 | 963 |\n| 1873 | -1210.25 |\n",
    "a remark on a row": CLEAN.replace("963", "963,estimated"),
    "a smaller table below": CLEAN + "\nfrom,to\n1,2\n3,4\n",
    "a smaller table above": "from,to\n1,2\n3,4\n\n" + CLEAN,
    "commented names, other separator": "# year débit\n" + CLEAN.partition("\n")[2],
    "units after spaced names": CLEAN.replace(",", " ").replace("débit", "débit (m³/s)"),
    "Fortran": "year débit\n1871 1.1205D+03\n1872 9.63D+02\n1873 -1.21025D+03\n",
    "Windows-1252": EUROPEAN.encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "titles": "Nile, at Aswan\nExported:,2024-01-31\n2024\n\n" + CLEAN,
    "group names": "When,What\n" + CLEAN,
    "units": CLEAN.replace("débit\n", "débit\nyr,m³/s\n"),
    "units in names": CLEAN.replace("débit", "Débit (m³/s)"),
    "blank rows": CLEAN.replace("\n", "\n\n,\n"),
    "header case and spaces": CLEAN.replace("year,débit", " YEAR , Débit "),
    "total and footnote": CLEAN + "Total,873.25\nSource: Cobb\n",
    "repeated header": CLEAN.replace("1873", "year,débit\n1873"),
    "a stray control character": "Nile \x00 flow, at Aswan, 1871 to 1873\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "pandas index": ",year,débit\n0,1871,1120.5\n1,1872,963\n2,1873,-1210.25\n",
    "notes": 'year,note,débit\n1871,"a; b,\nc",1120.5\n1872,,963\n1873,5" gauge,-1210.25\n',
    "workbook": workbook(Notes=[["About"]], Data=[["Nile"], [], ["year", "débit"], *VALUES]),
}


@pytest.mark.slow
@pytest.mark.parametrize("data", SAVED_AS.values(), ids=SAVED_AS)
def test_tables_as_people_save_them_equal_the_clean_one(data):
    assert read(data, "year", "débit").values.tolist() == VALUES


@pytest.mark.parametrize("name", ["co2", "concrete", "nile", "sunspots"])
def test_shipped_tables_match_pandas_without_notices(name):
    path = files("uncertainty_lab_assets") / "tables" / f"{name}.csv"
    expected = pd.read_csv(path).select_dtypes("number")
    selection = read_table(path).select(*expected.columns)
    np.testing.assert_allclose(selection.values, expected.to_numpy(), rtol=1e-14)
    assert selection.notices == ()


def test_dates_become_the_years_that_the_co2_table_gives():
    values = read_table(files("uncertainty_lab_assets") / "tables" / "co2.csv").select("date", "year").values
    np.testing.assert_allclose(values[:, 0], values[:, 1], atol=6e-5, rtol=0)


@pytest.mark.parametrize(
    "dates",
    [
        ("01/02/2024", "31/03/2024"),
        ("2/1/2024", "3/31/2024"),
        ("01.02.2024", "31.03.2024"),
        ("1 Feb 2024", '"March 31, 2024"'),
        ("2024-02-01T13:00+01:00", "2024-03-31 12:00"),
        ("20240201", "20240331"),
        ("45323", "45382"),
        ("1-FEB-2024", "31. March 2024"),
        ("2024/2/1 12:00 PM", "2024-03-31 07:00:00.0 GMT-5"),
    ],
)
def test_date_notations(dates):
    years = read("date,y\n{},1\n{},2\n".format(*dates), "date").values[:, 0]
    np.testing.assert_allclose(years, 2024 + np.array([31.5, 90.5]) / 366, atol=1e-9, rtol=0)


def test_workbook_dates_and_sheets():
    data = workbook(A=[["x"], [1], [2]], B=[["day"], [datetime(2001, 1, 1)], [datetime(2001, 12, 31)]])
    assert "2 sheets hold numbers" in read(data, "x").notices[0]
    assert read(data, "day", sheet="b").values[:, 0] == pytest.approx([2001.00137, 2001.99863], abs=1e-5)


def test_missing_values_are_counted_only_in_the_columns_used():
    text = "x,y,z\n1,2,\n2,NA,1\n3,,1\n4,#DIV/0!,1\n5,6,oops\n"
    selection = read(text, "x", "y")
    assert selection.values.tolist() == [[1, 2], [5, 6]]
    assert selection.notices == ("Left out 3 rows of 5 with missing values (lines 3, 4, 5).",)


@pytest.mark.parametrize(
    ("text", "expected", "told"),
    [
        ('x,y\n1,"1,120"\n2,963\n', [1120, 963], True),
        ("x;y\n1;1.120\n2;963\n", [1120, 963], True),
        ("x;y\n1,5;1.125\n2;2.375\n", [1125, 2375], True),
        ("x;y\n1;1,125\n2;2,375\n", [1.125, 2.375], True),
        ("x,y\n1,1.125\n2,2.375\n", [1.125, 2.375], False),
        ("y\n1,5\n2,25\n", [1.5, 2.25], False),
    ],
)
def test_three_digits_after_a_mark_are_read_by_the_evidence(text, expected, told):
    selection = read(text, "y")
    assert selection.values[:, 0].tolist() == expected
    assert bool(selection.notices) == told


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('x,y\n1,"1,125"\n2,"2,375"\n', "could be 1.125 or 1125"),
        ("x;y\n1;1.125\n2;2.375\n", "could be 1.125 or 1125"),
        ("x;y\n1;1,5\n2;2.5\n", "Line 3.*decimal mark"),
        ("y,x\n01/02/2024,1\n03/04/2024,2\n", "day or the month first"),
        ("y,x\n13/02/2024,1\n03/14/2024,2\n", "Line 2.*month first"),
        ("y,x\n13/02/24,1\n14/02/24,2\n", "four-digit year"),
        ("y,x\nJan-15,1\nJan-16,2\n", "column 'y': 'Jan-15' has no four-digit year.*--date-order"),
        ("y,x\n1-Jan,1\n1-Feb,2\n", "column 'y': '1-Jan' is not a date"),
        ("x y\n1 2\n3\n4 5\n", "Line 3 has too few fields"),
        ("x,y\n1,2\n2,3\n3,4\nbad,bad\n5,6\n", "Line 5.*--missing"),
        (CLEAN.encode("utf-16-be"), "--encoding"),
        ("y,x\n2024-13-01,1\n2024-02-01,2\n", "not a date"),
        ("x,y\n1,2,5\n2,3,5\n", "3 fields, but the header has 2"),
        ("x,y\n1,2\n2,about 3\n3,4\n", "Line 3, column 'y': 'about 3' is not a number"),
        ("x,y\n1,10²\n2,3\n3,4\n", "not a number"),
        ("x,y\n1,1e999\n2,3\n", "not a finite number"),
        ("x,y\n1,5%\n2,0.03\n", "unit sign"),
        ('x,y,note\n1,2,"open\n2,3,b\n3,4,c\n', "Line 2 opens a quotation mark"),
        ("x,Y,Y_\n1,2,3\n", "could mean"),
        ("x,z\n1,2\n", "no column 'y'; the table has 'x', 'z'"),
        ("x,y\n1,\n2,\n", "has no values"),
        ("x,y\n", "no rows of numbers"),
        ("", "empty"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "not a table"),
        (b"\xd0\xcf\x11\xe0", "save it as .xlsx"),
        (b"PK\x03\x04 cut short", "not a readable .xlsx"),
    ],
)
def test_doubt_is_refused_by_its_cause(text, cause):
    with pytest.raises(TableError, match=cause):
        read(text, "y")


def test_options_settle_doubt():
    assert read("x;y\n1;1.125\n", "y", decimal=",").values.item() == 1125
    assert read("y,x\n01/02/2023,1\n", "y", date_order="month-first").values.item() == 2023 + 1.5 / 365


def test_a_file_without_a_header_keeps_its_first_row():
    selection = read("1,2\n3,4\n", "column 1", "column 2")
    assert selection.values.tolist() == [[1, 2], [3, 4]]
    assert "No header" in selection.notices[0]


@pytest.mark.slow
def test_limits():
    bomb = io.BytesIO()
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(100_000_001))
    for data, cause in [
        (bomb.getvalue(), "unpacks to more than"),
        (b"x\n" + b"1\n" * 201_000, "200,000 rows"),
        (b"1," * 600, "limit is 500"),
        (workbook_with_far_cell(1), "value in XFD1048576"),
        (bytes(20_000_001), "larger than 20 MB"),
    ]:
        with pytest.raises(TableError, match=cause):
            read_table(data)


def test_written_csv_keeps_digits_and_defuses_formulas():
    text = csv_text({"=cmd()": [0.1 + 0.2], 'a,"b': [1e-300]})
    assert read_table(text.encode()).names == ("'=cmd()", 'a,"b')
    assert read(text, "'=cmd()", 'a,"b').values.tolist() == [[0.1 + 0.2, 1e-300]]


PIECES = [*',;\t\n\n\n" .-e%#', "1", "23", "456", "x", "date", "NA", "2024-01-31", "1/2/2024", "Total", "Jan"]


@pytest.mark.slow
def test_damaged_files_give_finite_numbers_or_a_table_error():
    rng = random.Random(0)
    originals = [data if isinstance(data, bytes) else data.encode() for data in SAVED_AS.values()]
    read_well = 0
    for _ in range(400):
        data = bytearray(rng.choice([b"", *originals]))
        for _ in range(rng.choice([1, 2, 30])):
            at = rng.randint(0, len(data))
            data[at : at + rng.randint(0, 3)] = rng.choice([rng.choice(PIECES).encode(), rng.randbytes(1)])
        try:
            table = read_table(bytes(data))
            for name in table.numeric_names:
                assert np.isfinite(table.select(name).values).all()
            read_well += 1
        except TableError as error:
            assert "\n" not in str(error)
    assert read_well > 80


WESTERN = ["I (µA)", "µ", "T (°C)", "y ± sd", "durée", "é", "price (£)", "Ø mm", "Größe"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 3000])
@pytest.mark.parametrize(
    ("name", "encodings"),
    [
        *((name, [*UNICODE, "cp1252"]) for name in WESTERN),
        *((name, [*UNICODE, "cp1251"]) for name in ["уровень", "Ток (мА)"]),
    ],
)
def test_a_header_is_decoded_without_being_told_how(name, encodings, rows):
    for encoding in encodings:
        table = read_table((f"x,{name}" + "\n1.5,2.5" * rows).encode(encoding))
        assert table.names == ("x", name), encoding
        assert any("not UTF-8" in notice for notice in table.notices) == encoding.startswith("cp")
