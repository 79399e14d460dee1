"""Files of instruments and statistical offices, their relatives, and values that are more than a number."""

import io
import re
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from utpa_sim.cli import main
from utpa_sim.tables import TableError, read_table
from utpa_sim.tables.dates import moments_of
from utpa_sim.tables.series import series_in, time_column
from utpa_sim.tables.table import error_bar_columns

PUBLISHED = Path(__file__).parent / "published"


def column(source, name="y", **options):
    table = read_table(source.encode() if isinstance(source, str) else source, **options)
    return table.select(name).values[:, 0].tolist()


def workbook(rows, number_format=None):
    book, output = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
        if number_format:
            book.active.cell(book.active.max_row, 1).number_format = number_format
    book.save(output)
    return output.getvalue()


@pytest.mark.parametrize(
    ("file", "name", "values"),
    [
        ("logger-units-row.dat", "Air", [4.1, 3.8, 3.2, 3]),
        ("settings-line.txt", "f", [5000, 500, 50, 5]),
        ("comment-rows.s1p", "re", [0.1, 0.2, 0.3, 0.4]),
        ("two-time-columns.lvm", "Force", [1.5, 1.7, 1.9]),
        ("marker-after-header.z", "Re", [10, 12, 18]),
        ("two-tables.dta", "V", [0.31, 0.32, 0.33, 0.33, 0.34]),
        ("flagged-values.tsv", "2021", [120, 95, 85, 75]),
        ("row-names.txt", "x", list(range(10, 90, 10))),
    ],
)
def test_a_published_layout(file, name, values):
    assert column(PUBLISHED / file, name) == values


ROWS = "1,1.5\n2,2.5\n3,4.5\n"
SETTINGS = "".join(f"Gain {letter},{index}\n" for index, letter in enumerate("ABCDEFGHIJKLMNOP"))
RELATIVES = {
    "many settings": f"{SETTINGS}x,y\n{ROWS}",
    "settings under a title": f"Instrument,Mk II\n{SETTINGS.replace(',', ':,')}\nx,y\n{ROWS}",
    "settings of a known instrument": f"Model,Mk II\n{SETTINGS}[Data]\nx,y\n{ROWS}",
    "settings between spaces": f"{SETTINGS.replace(',', ' = ')}x y\nBEGIN\n{ROWS.replace(',', ' ')}",
    "settings with other separators": f"{SETTINGS.replace(',', ': ')}x;y\nEnd\n{ROWS.replace(',', ';')}",
    "settings below": f"x,y\n{ROWS}\n{SETTINGS}",
    "bare settings": f"7,0,0,1\n8,0,0,1\nx,y\n{ROWS}",
    "a count of rows": f'3\n"x    y"\n{ROWS}',
    "units and processing": f"Logger,7B,v2\nx,y\nRN,Volts\n,Smp\n{ROWS}",
    "unknown units beside dates": "Timestamp,x,y\nTS,RN,cfs\n"
    + "".join(f"2024-03-01,{row}\n" for row in ROWS.split()),
    "names in one quoted field": '"x y (V) a b c d"\n'
    + ROWS.replace(",", ", ").replace("\n", ", 0, 0, 0, 0\n"),
    "decimal commas in the settings": "Unit\ts\nX0\t0,0\nStep\t1,0\nEnd\nx\ty\n1\t1,5\n2\t2,5\n3\t4,5\n",
    "a shared unit": "x,y,z\nTS,NTU,NTU\nSmp,Avg,Avg\n" + ROWS.replace("\n", ",0\n"),
    "comments with !": "!x y\n" + ROWS.replace(",", " ").replace("\n", " ! ok\n!Gamma 5\n! 7 8\n"),
    "comments with %": "% x y\n" + ROWS.replace(",", " ").replace("\n", "\n% 9\n"),
    "comments with //": "x,y\n" + ROWS.replace("\n", "\n// gain,9\n"),
    "comments with ;": "x,y\n" + ROWS.replace("\n", "\n; gain,9\n"),
    "a narrower table below": f"x,y,z\n{ROWS.replace(chr(10), ',0' + chr(10))}a,b\n7,8\n8,9\n",
    "a wider table above": f"a,b,c\n7,8,9\n8,9,9\nx,y\n{ROWS}",
    "segments": "RUN1,TABLE,2\n,x,y\n,#,V\n,1,1.5\n,2,2.5\nRUN2,TABLE,1\n,x,y\n,#,V\n,3,4.5\n",
    "flags": "x,y\n1,1.5 bp\n2,2.5 (e)\n2.5,: c\n3,4.5 P\n",
    "flags and decimal commas": "x;y\n1;1,5 p\n2;2,5\n3;4,5 [u]\n",
    "row names and a factor": '"x" "y" "kind"\n"a" 1 1.5 "u"\n"b" 2 2.5 "v"\n"c" 3 4.5 "v"\n',
    "row names of a subset": '"x","y"\n"4",1,1.5\n"9",2,2.5\n"12",3,4.5\n',
    "row names without quotes": "x\ty\n1\t1\t1.5\n2\t2\t2.5\n3\t3\t4.5\n",
    "words as row names": "x y\nAnn 1 1.5\nBob 2 2.5\nCy 3 4.5\n",
    "labels with a per cent sign": "kind,x,y\nall,1,1.5\n% urban,2,2.5\nrural,3,4.5\n",
}


@pytest.mark.parametrize("text", RELATIVES.values(), ids=RELATIVES)
def test_a_relative_gives_the_clean_rows(text):
    assert read_table(text.encode()).select("x", "y").values.tolist() == [[1, 1.5], [2, 2.5], [3, 4.5]]


def test_each_of_two_tables_names_the_other():
    first = read_table(PUBLISHED / "two-tables.dta")
    assert "'Freq'" in first.notices[0] and "(--header 10)" in first.notices[0]
    with pytest.raises(TableError, match=r"another table.*--header 10"):
        first.select("Freq")
    second = read_table(PUBLISHED / "two-tables.dta", header=10)
    assert second.select("Freq").values.ravel().tolist() == [1000, 100, 10]
    assert "(--header 2)" in second.notices[0]


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1,2\n2,3,4\n3,4\n4,5,6\n5,6\n",
        "x y\n1 2\n2\n3 4\n4\n5 6\n",
        "x,y\n1,2\n2,low\n3,4\n",
        "x,y\n1,2\n2,3\n3,3\noff,off,no power\n3,4\n4,5\n",
        "x,y\n1,2,3\n2,3,4\n",
    ],
)
def test_the_option_that_a_refusal_names_works(text):
    with pytest.raises(TableError) as refusal:
        column(text, "column 2")
    option, value = re.search(r"\(--(\w+) ([\d,-]+)\)", str(refusal.value)).groups()
    assert f"{option}=" in refusal.value.__notes__[0]
    assert column(text, "column 2", **{option: int(value) if option == "header" else value})[0] == 2


def test_units_that_differ_are_no_flags():
    for cells in ("5 s\n2,3 d", "5 k\n2,3\n3,4"):
        with pytest.raises(TableError, match=r"unit|not a number"):
            column(f"x,y\n1,{cells}\n")


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1,1.50 ± 0.02\n2,-2.50±0.10\n",
        "x;y\n1;1,50 +/- 0,02\n2;-2,50 +- 0,10\n",
        "x y\n1 1.50 ± 0.02\n2 -2.50 ± 0.10\n",
        "x,y (mm)\n1,1.50(2)\n2,-2.50(10)\n",
        "y ± sd,x\n1.5 ± 2e-2,1\n-2.5 ± 0.1,2\n",
        "x,y,SE\n1,1.5,0.02\n2,-2.5,0.1\n",
        "x,y,Std. Error\n1,1.5,0.02\n2,-2.5,0.1\n",
        "y,x,y_se\n1.5,1,0.02\n-2.5,2,0.1\n",
    ],
)
def test_values_come_with_their_error_bars(text):
    table = read_table(text.encode())
    bar = error_bar_columns(table)[table.select("y").names[0]]
    assert table.select("y", bar).values.tolist() == [[1.5, 0.02], [-2.5, 0.1]]


def test_words_that_merely_hold_se_are_no_error_bars():
    assert error_bar_columns(read_table(b"x,sex,Ca,case,Zn,Se\n1,2,3,4,5,6\n2,3,4,5,6,7\n")) == {}


NEAR_FIVE = [4.8, 5.1, 5.0, 4.9, 5.3, 5.2]


@pytest.mark.parametrize(
    "codes",
    [[-9999], [-999.9, -999.9], [-99.99], [9999], [-9999, -8888], [-32768], [-7999], [9.96921e36, -1e20]],
)
@pytest.mark.parametrize("values", [NEAR_FIVE, NEAR_FIVE[:3]])
def test_a_customary_code_is_left_out_and_counted_unless_it_is_kept(values, codes):
    frame = pd.DataFrame({"y": values + codes})
    _, found, notices = read_table(frame).select("y")
    assert found.ravel().tolist() == values and f"Left out {len(codes)} row" in notices[-1]
    assert column(frame, keep=codes) == values + codes


@pytest.mark.parametrize(
    ("codes", "values"),
    [
        ([-9999], [12_000, 25_000, 31_000]),
        ([999], [0.001, 0.2, 5]),
        ([-99], NEAR_FIVE),
        ([999], NEAR_FIVE),
        ([-1, -1], NEAR_FIVE),
        ([-999], list(range(-500, 500, 10))),
    ],
)
def test_the_user_must_choose_where_a_code_is_in_doubt(codes, values):
    frame = pd.DataFrame({"y": values + codes})
    with pytest.raises(TableError, match=rf"--missing {codes[0]}\).*--keep {codes[0]}\)"):
        column(frame)
    assert column(frame, missing=codes) == values and column(frame, keep=codes) == values + codes


@pytest.mark.parametrize(
    "values",
    [
        [1, 10, 100, 1000, 10_000] * 2,
        [0, 1, 10, 100, 1000, 9999],
        [-1, 0, 1, 2, 3] * 2,
        [50, 60, 70, 80, 90, 95, 99, 99],
        [999.9, 1010, 1011, 1012, 1013],
        [99.9, 95, 95.1, 95.2, 95.3],
        list(range(-1000, -990)),
        [1e19, 2e19, 5e20],
        [0, 0, 5, 5, 10, 10, 20, 20, 100, 100],
    ],
)
def test_designs_and_ordinary_nines_are_data(values):
    assert column(pd.DataFrame({"y": values})) == values


@pytest.mark.parametrize("day", ["", "2024-03-01 "])
def test_named_zones_are_applied_or_refused(day):
    def hours(*zones):
        values = np.array(column("y,x\n" + "".join(f"{day}12:00 {zone},1\n" for zone in zones)))
        return (values - values[0]) * (366 * 24 if day else 1)

    assert hours("UTC", "EST", "CET", "EDT") == pytest.approx([0, 5, -1, 4], abs=1e-6)
    assert hours("CDT", "CST") == pytest.approx([0, 1], abs=1e-6)
    assert hours("IST", "IST") == pytest.approx([0, 0])
    with pytest.raises(TableError, match=r"Line 3.*Write its offset"):
        hours("UTC", "IST")


def test_durations_are_hours():
    for days in ([0.5, 1.25, 2.5, 70], [1.25, 1.5]):
        assert column(workbook([["y"], *zip(days)], "h:mm")) == [24 * day for day in days]
    assert column(workbook([["y"], [datetime(1900, 1, 1)], [datetime(1900, 1, 2)]]))[0] > 1900
    lengths = pd.to_timedelta([100, 200, 3600 * 10**9, 30 * 3600 * 10**9, -1800 * 10**9], unit="ns")
    frame = pd.DataFrame({"y": lengths})
    for source in (frame, frame.to_csv(), frame.to_csv(index=False)):
        assert column(source) == pytest.approx(lengths / pd.Timedelta(hours=1), rel=1e-9, abs=0)
    assert column('y,x\n23:00:00,1\n"1 day, 1:00:00",2\n2 days,3\n') == [23, 25, 48]


@pytest.mark.parametrize("rows", [[[1, "=A2"], [2, "=A3"]], [[1, 1], [2, "=B2+1"]], [["=1", "=2"]]])
def test_formulas_with_no_stored_values_say_what_to_do(rows):
    with pytest.raises(TableError, match="open it in a spreadsheet program, and save it"):
        column(workbook([["x", "y"], *rows]))


def test_escape_codes_are_shown_as_text(capsys, tmp_path):
    (tmp_path / "t.csv").write_text("x,\x1b[31my\x9b0m\n1,2\n2,3\n", encoding="utf-8")
    main(["table", str(tmp_path / "t.csv")])
    assert r"\x1b[31my\x9b0m  2 to 3" in capsys.readouterr().out


def series(source):
    table = read_table(source.encode() if isinstance(source, str) else source)
    chosen, has_dates = series_in(table, table.names[-1], time_column(table, table.names[-1]))
    times, values = chosen.values.T
    return moments_of(times).astype(str).tolist() if has_dates else times.tolist(), values.tolist()


def test_a_series_with_no_time_keeps_the_order_of_its_rows():
    assert series(PUBLISHED / "weeks.csv") == (
        list(range(80)),
        pd.read_csv(PUBLISHED / "weeks.csv").sales.tolist(),
    )
    assert series("T,month,y\n9,11,1\n8,12,\n7,1,3\n6,11,4\n") == ([0, 2, 3], [1, 3, 4])
    assert series("temp,Year,y\n1,2003,3\n2,2002,2\n3,2001,1\n")[0] == [2003, 2002, 2001]


def test_a_year_is_completed_by_the_columns_beside_it():
    months = pd.date_range("2016-01", periods=96, freq="MS").strftime("%Y-%m-15T12:00:00")
    assert series(PUBLISHED / "year-and-month.csv")[0] == months.tolist()
    assert series("Month,Year,y\nDecember,2015,1\nJan,2016,2\n")[0] == ["2015-12-15T12:00:00", months[0]]
    assert series("year,quarter,y\n2016,Q1,1\n2016,2,2\n")[0] == [months[1], months[4]]
    assert series("year,month,day,hour,y\n2016,2,29,6,1\n")[0] == ["2016-02-29T06:00:00"]
    assert series("Date,Time,y\n13.01.2016,6:00,1\n13.01.2016,7:30,2\n")[0][1] == "2016-01-13T07:30:00"
    assert series("year,week,y\n2016,51,1\n2016,52,2\n2017,1,3\n")[0] == [0, 1, 2]
