"""Files as laboratories and agencies publish them, and the corrections that a user can make."""

import io
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import time, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from utpa_sim.cli import main
from utpa_sim.tables import TableError, read_table
from utpa_sim.tables.dates import moments_of

SAVED = Path(__file__).parent / "saved"
CLEAN = np.loadtxt(SAVED / "clean.csv", delimiter=",", skiprows=1)
SPECIAL = {"sentinel.csv", "utc-offsets.csv", "years-as-names.csv"}


def column(text, name, **options):
    return read_table(text.encode(), **options).select(name).values[:, 0].tolist()


@pytest.mark.parametrize("name", sorted({path.name for path in SAVED.iterdir()} - SPECIAL))
def test_each_file_gives_the_clean_rows(name):
    np.testing.assert_array_equal(read_table(SAVED / name).select("day", "level").values, CLEAN)


def test_years_can_be_names_but_a_first_row_of_years_stays_data():
    np.testing.assert_array_equal(
        read_table(SAVED / "years-as-names.csv").select("2001", "2002").values, CLEAN
    )
    assert column("1990,2000\n1991,35\n", "column 2") == [2000, 35]


def test_one_instant_written_three_ways():
    years = read_table(SAVED / "utc-offsets.csv").select("time").values[:, 0]
    assert years == pytest.approx([2024 + (60 + 9 / 24) / 366] * 3, abs=1e-11)


def test_names_set_out_over_two_comment_lines_go_to_the_columns_beneath_them():
    table = read_table(
        b"# Missing months are -99.99 in 2 of the 6 columns\n"
        b"#            decimal     monthly    de-season  #days\n"
        b"#             date       average     alized\n"
        b" 1958    3   1958.2027      315.70      314.43     -1\n"
        b" 1958    4   1958.2877      317.45      315.16     -1\n"
    )
    assert table.names == (
        "column 1",
        "column 2",
        "decimal date",
        "monthly average",
        "de-season alized",
        "#days",
    )
    assert table.select("decimal date", "column 4").values.tolist() == [
        [1958.2027, 315.7],
        [1958.2877, 317.45],
    ]


def test_a_header_that_is_a_name_short_is_not_shifted_onto_the_wrong_columns():
    assert read_table(b"# day level\n1 3.1 0\n2 3.9 1\n").names == ("column 1", "column 2", "column 3")


def test_a_station_table_keeps_flagged_rows_and_tells_what_it_skips():
    table = read_table(
        b"Lat 51.761 Lon -1.262, 63 metres amsl\n"
        b"   yyyy  mm   tmax    rain     sun\n"
        b"              degC      mm   hours\n"
        b"   1853   1    8.4    62.8     ---\n"
        b"   1853   2    3.2*   29.3    50.1#\n"
        b"Site moved\n"
        b"   1853   3    7.7    25.9    88.0  Provisional until 1854\n"
    )
    assert table.names == ("yyyy", "mm", "tmax", "rain", "sun")
    _, values, notices = table.select("tmax")
    assert (values[:, 0].tolist(), table.left_out) == ([8.4, 3.2, 7.7], [1, 3, 6])
    assert "'Site moved'" in notices[1]
    assert "flagged with *" in notices[2]


@pytest.mark.parametrize(
    ("code", "low", "high", "is_sure"),
    [(-99.99, 313, 420, True), (-200, 2, 1479, False), (9999, 0, 360, True), (0, 313, 320, False)],
)
def test_a_repeated_far_value_is_named_and_can_be_dropped(code, low, high, is_sure):
    frame = pd.DataFrame({"y": [code, *np.linspace(low, high, 30), code]})
    if is_sure:
        assert (
            f"holds {code} in 2 rows, which was read as missing" in read_table(frame).select("y").notices[0]
        )
    else:
        with pytest.raises(TableError, match=f"--missing {code}"):
            read_table(frame).select("y")
    assert read_table(frame, missing=code).select("y").values[:, 0].tolist() == frame.y[1:-1].tolist()


@pytest.mark.parametrize(
    "values", [[0, 0, 1, 1], [0, 0, 0, 24, 50, 90, 140, 200], [-3, -3, -2, 0, 1, 2, 3, 3]]
)
def test_ordinary_repeats_raise_no_doubt(values):
    assert read_table(pd.DataFrame({"y": values})).select("y").notices == ()


@pytest.mark.parametrize(
    ("ending", "kept"),
    [
        ("Max,5", [5]),
        ("Total,9", [9]),
        ("Total,8.5", []),
        ("Mean,2.8\nSD,1.26\nMax,4", []),
        ("Total,8.5\nDee,1", [8.5, 1]),
    ],
)
def test_a_row_is_a_total_only_if_its_numbers_are(ending, kept):
    assert column(f"name,score\nAnn,3\nBob,4\nCy,1.5\n{ending}\n", "score") == [3, 4, 1.5, *kept]


def test_every_decision_can_be_overridden():
    report = SAVED / "report-then-data.dat"
    assert read_table(report, skip="1-11,13").select("column 2").values[:2, 0].tolist() == [1, 3]
    assert column("a,b\n1,2\n3,4\n\nx,y\n5,6\n7,8\n9,10\n", "b", header=1) == [2, 4]
    assert column("10,20\n1,2\n", "20", header=1) == [2]
    assert column("Title\n1,2\n3,4\n", "column 2", header=0, separator="comma") == [2, 4]
    assert column("x~y\n1~2\n", "y", separator="~") == [2]
    assert column('"open\nx,y\n1,2\n2,3\n', "y", skip=[1]) == [2, 3]
    assert column("x;y\n1;k.A.\n2;-9,90\n3;4,5\n", "y", missing=["K.a.", "-9.9"]) == [4.5]
    assert column("d,y\n31/12/99,1\n", "d", date_order="day-first") == [1999 + 364.5 / 365]
    for encoding in ("utf-16-be", "cp1251", "shift_jis"):
        assert read_table("x,уровень\n1,2\n".encode(encoding), encoding=encoding).names == ("x", "уровень")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"skip": 3}, "'1-3' for the first 3"),
        ({"skip": "3-1"}, "Cannot skip"),
        ({"header": 2}, "blank or skipped"),
        ({"separator": "ab"}, "one character"),
        ({"encoding": "klingon"}, "no encoding"),
        ({"encoding": "ascii"}, "not a table in ascii"),
    ],
)
def test_a_bad_correction_is_refused(options, cause):
    with pytest.raises(TableError, match=cause):
        read_table("x,é\n\n1,2\n".encode(), **options)


@pytest.mark.parametrize("spoilt", ["inf", "about 10.1", "<0.5"])
def test_a_lone_columns_bad_first_value_is_not_its_name(spoilt):
    names, values, notices = read_table(f"reading\n{spoilt}\n1.5\n2.5\n".encode()).select("reading")
    assert names == ("reading",) and values.ravel().tolist() == [1.5, 2.5] and "Skipped 1 line" in notices[0]


def test_the_summary_is_printed_though_a_column_cannot_be_read(capsys, tmp_path):
    (tmp_path / "t.csv").write_text("day,site,v\n01/02/2024,Oslo,1\nx\n03/04/2024,Bern,2\n")
    main(["table", str(tmp_path / "t.csv"), "--skip", "3"])
    said = capsys.readouterr().out
    assert all(part in said for part in ("left out line 3", "--date-order", "such as 'Oslo'", "1 to 2"))


def test_dates_can_be_had_back():
    moments = ["1969-12-31T23:59:59", "2024-02-29T06:30:00"]
    table = read_table(f"when,year\n{moments[0]},1969\n{moments[1]},2024\n".encode())
    assert table.read("when").holds_dates and not table.read("year").holds_dates
    assert moments_of(table.read("when").values).astype(str).tolist() == moments


def test_repeats_in_an_ods_file_count_only_if_they_hold_values():
    def with_repeats(attributes):
        row = b'<table:table-row table:number-rows-repeated="100000">'
        row += b'<table:table-cell table:number-columns-repeated="900" %s/></table:table-row>' % attributes
        file = io.BytesIO()
        with zipfile.ZipFile(SAVED / "title.ods") as old, zipfile.ZipFile(file, "w") as new:
            for name in old.namelist():
                new.writestr(name, old.read(name).replace(b"</table:table>", row + b"</table:table>"))
        return file.getvalue()

    assert len(read_table(with_repeats(b""))) == len(read_table(SAVED / "title.ods"))
    with pytest.raises(TableError, match="too large"):
        read_table(with_repeats(b'office:value-type="float" office:value="1"'))


def test_months_with_two_digit_years():
    years = column("m,y\nNov-99,1\nDec-99,2\nJan-00,3\n", "m")
    assert years == column("m,y\n1999-11,1\n1999-12,2\n2000-01,3\n", "m")


def test_times_of_day_are_hours_and_an_accountants_dash_is_zero():
    book, output = openpyxl.Workbook(), io.BytesIO()
    for row in [["at", "lasting"], [time(6, 30), timedelta(hours=30)], [time(18), timedelta(hours=25.25)]]:
        book.active.append(row)
    book.save(output)
    assert read_table(output.getvalue()).select("at", "lasting").values.tolist() == [[6.5, 30], [18, 25.25]]
    assert column("x,cost\n1, $-   \n2,$ (3.50)\n", "cost") == [0, -3.5]


def test_a_data_frame_keeps_its_names_its_index_and_every_row():
    days = pd.date_range("2001-01-01", periods=3, name="day")
    frame = pd.DataFrame(
        {"who": ["a", "b", "Total"], 2020: pd.array([1, None, 1], dtype="Int64")}, index=days
    )
    table = read_table(frame)
    assert table.numeric_names == ("day", "2020")
    assert table.select("day", "2020").values.tolist() == [[2001 + 0.5 / 365, 1], [2001 + 2.5 / 365, 1]]


def test_reading_in_threads_leaves_the_warnings_filters_alone():
    paths = [SAVED / "title.xls", SAVED / "title.ods", SAVED / "clean.csv"]
    read_table(paths[2]).select("day")  # Imports may add filters of their own.
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda path: len(read_table(path).select("day").values), paths * 8)) == {12}
    assert warnings.filters == before


def test_the_cell_limit_counts_the_data_alone(monkeypatch):
    monkeypatch.setattr("utpa_sim.tables.table.MAX_CELLS", 6)
    assert len(read_table(b"Title\nx,y\n1,2\n3,4\n5,6\n")) == 3
    with pytest.raises(TableError, match="too large"):
        read_table(b"x,y\n1,2\n3,4\n5,6\n7,8\n")


def test_the_commands_say_what_was_read_and_take_corrections(capsys, tmp_path):
    sentinel, out = str(SAVED / "sentinel.csv"), tmp_path / "o.csv"
    main(["table", sentinel])
    shown = capsys.readouterr()
    assert shown.out.splitlines() == [
        "Read 14 rows (utf-8 text, separator comma); header on line 1.",
        "  day    1 to 12",
        "  level  3.1 to 13.8, 2 missing",
    ]
    assert "--keep -99.99" in shown.err
    main(["table", sentinel, "--missing", "-99.99", "--csv", str(out)])
    np.testing.assert_array_equal(pd.read_csv(out).dropna(), CLEAN)
    main(["gp", sentinel, "--x", "day", "--y", "level", "--input", "3", "--no-fit", "--skip", "5,12"])
    assert "Read 12 rows" in capsys.readouterr().err
