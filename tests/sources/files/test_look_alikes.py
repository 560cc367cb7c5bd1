"""Files in which one thing looks like another: a quote, a total, a header, or a copy of a log."""

import csv
import io
import random
import re
import zipfile
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from alir.core.errors import SourceError
from alir.formats import footer, layout, records
from alir.formats.header import filled_rows
from alir.project.file_settings import FileSettings

UNQUOTED = 'id\ttitle\tn\n1\t"Heroes\t5\n2\tLow\t6\n3\tThe 12"\t7\n'


@pytest.mark.parametrize("way", ["careful", "bulk"])
def test_a_quote_in_a_file_without_quoting_never_merges_rows(files, way, request):
    if way == "bulk":
        request.getfixturevalue("bulk")
    files.source('on_error = "quarantine"').write("a.csv", UNQUOTED)
    assert re.search(r'a.csv, line 2: a quote opens.*quote = ""', files.error(), re.DOTALL)
    files.source('quote = ""').run()
    assert files.table() == [(1, '"Heroes', 5), (2, "Low", 6), (3, 'The 12"', 7)]


@pytest.mark.parametrize(
    ("record", "delimiter", "merges"),
    [
        ('1,"a\n2,b"', ",", True),
        ('x|"a\ny|b"', "|", True),
        ('1,"12 Main St\nFlat 4, Floor 2\nBogor, West Java"', ",", False),
        ('1\t"a\nb\tc"', "\t", False),
    ],
)
def test_only_lines_that_look_like_rows_put_a_quote_in_doubt(record, delimiter, merges):
    assert layout.merges_rows(record, layout.Layout(delimiter, ("a", "b"))) == merges


@pytest.mark.parametrize(
    ("text", "setting", "values"),
    [
        ('id,a\n1,"a \\"b\\", \\\\"\n2,C:\\temp\\,\n', 'escape = "\\\\"', ['a "b", \\', "C:\\temp,"]),
        ('id\ta\n1\t"Top" shelf\n2\t""\n', 'quote = ""', ['"Top" shelf', '""']),
        ('id\ta\n1\t"open\n2\tb\n', 'quote = ""', ['"open', "b"]),
        ('id\ta\tb\n1\t"x\ty"\n', 'quote = ""', ['"x']),
    ],
)
def test_the_error_for_other_quoting_names_the_setting_that_reads_it(files, text, setting, values):
    files.write("a.csv", text)
    assert setting in files.error()
    files.source(setting).run()
    assert [row[1] for row in files.table()] == values


def test_python_splits_any_quoting_as_the_standard_library_wrote_it():
    rng, pieces = random.Random(0), [",", ";", '"', "'", "\\", "\n", " ", "a", "é"]
    for _ in range(1500):
        quote, escape = rng.choice([('"', "\\"), ("'", ""), ("", "\\"), ("*", "^")])
        rows = [["x" + "".join(rng.choices(pieces, k=rng.randrange(5))) for _ in range(2)] for _ in range(3)]
        quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]) if quote else csv.QUOTE_NONE
        options = {"quotechar": quote or None, "escapechar": escape or None, "doublequote": not escape}
        csv.writer(out := io.StringIO(), quoting=quoting, **options).writerows(rows)
        dialect = records.Dialect(",", quote, escape)
        assert [records.fields(record, dialect) for record in records.split(out.getvalue(), 1, dialect).records] == rows


SALES = "item,note,amount\ntea,a,10.00\nrice,b,15.00\noil,c,20.00\n"


@pytest.mark.parametrize("last", ["Grand total of sales,,45.00\n", "Sales total,,45", ",,45\nPrinted today\n"])
def test_a_last_row_that_is_the_sum_of_the_others_names_footer_rows(files, last):
    files.write("a.csv", SALES + last)
    assert f"footer_rows = {len(last.splitlines())}" in files.error()


@pytest.mark.parametrize(
    "end",
    [
        "Total,,45\nAverage,,15\nMax,,20\n",
        "Sales total,all,45\nAverages,each,15\n",
        "Total,,45\n" + ",,\n" * 40 + "\n" * 40,
        'salt,"' + "a line of a note\n" * 300 + '",5\nTotal,,50\n',
        "Total,,45\nsalt,d,5\nTotal,,50\n",
        "East total,,45\nsalt,d,5\nsoap,e,2\nWest total,,7\nCompany total,,52\n",
    ],
    ids=["statistics", "in the plural", "blank rows", "long note", "earlier total", "subtotals"],
)
@pytest.mark.parametrize("bulk_from", [1, 2**20])
def test_a_total_is_noticed_whatever_is_around_it(files, monkeypatch, end, bulk_from):
    monkeypatch.setattr("alir.sources.files.parse.BULK", bulk_from)
    files.write("a.csv", SALES + end)
    assert "looks like a footer" in files.error()


def test_a_long_last_field_and_a_total_for_each_year_are_data(files):
    files.write(
        "a.csv", 'item,amount,note\ntea,1,a\nrice,2,"' + "Dear team, see below\n" * 300 + '\nKind regards to all"\n'
    )
    files.write("b.csv", "item,amount,note\n" + "".join(f"men,{n},x\nwomen,7,x\nTotal,{n + 7},x\n" for n in (1, 2, 3)))
    assert files.counts() == (11, 0, 0)


def test_a_total_that_is_appended_is_compared_with_the_loaded_rows_and_a_firm_is_no_total(files):
    files.write("a.csv", SALES + "Total Energies,,5.00\n")
    files.write("b.csv", "id,film,n\n1,Up,4\n2,Heat,9\n3,Total Recall,7\n")
    files.run()
    files.append("a.csv", "Gesamtsumme,,50.00\n")
    assert 'a.csv, line 6: "Gesamtsumme 50.00" looks like a footer' in files.error()


def test_an_ordinary_last_row_is_not_even_a_possible_total():
    rows = filled_rows(range(3), [["1", "a", "1"], ["2", "b", "2"], ["3", "c", "3"]])
    assert footer.possible_totals(rows, ["id", "note", "n"]) == []


@pytest.mark.usefixtures("bulk")
def test_the_engines_reader_stops_at_a_second_header_in_another_order_and_case(files):
    files.write("a.csv", 'name,city\nAni,Bogor\n"CITY", Name\nSolo,Budi\n')
    assert "a.csv, line 3: this is a second header" in files.error()


TABLE = "Date,Tn,Tx,RR\n13-01-2026,22,30,8888\n14-01-2026,23,31,0\n15-01-2026,21,29,4\n"
LEGEND = "Date,Tn,Tx,RR,,8888,not measured\n13-01-2026,22,30,0,,Tn,lowest\n14-01-2026,23,31,0,,Tx,highest\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("Station,Bogor,,,,Legend\nLatitude,-6.5,,,,9999,none\n\n" + TABLE, 4),
        ("Station,Bogor,,,,Legend\nLatitude,-6.5\n" + LEGEND, 3),
        (",Station,: Bogor\n,Latitude,: -6.5\n" + LEGEND, 3),
        ("Station:,Bogor,Province:,West Java\nLatitude:,-6.5,Longitude:,106.7\n" + TABLE, 3),
        ("Station,Bogor,Province,West Java\nLatitude,-6.5,Longitude,106.7\n\n" + TABLE, None),
        ("Station,Bogor,Province,West Java\nLatitude,-6.5,Longitude,106.7\n" + TABLE, None),
        ("Printed:,today\nname,city\nAni,Bogor\n", None),
        ("Name:,City:\nAni,Bogor\nBudi,Solo\n", 1),
        ("Station,Bogor,,\nRegion,Java,,\nname,city,role,team\nAni,Solo,cook,red\nBudi,Solo,host,red\n", None),
        ("x,y,,\na,b,c,d\ne,f,g,h\n", 1),
        ("firm,2025,2026\nAni,1998,2011\n", 1),
        ("Ani,5\nBudi,N/A\nCici,7\n", None),
        ("Ani,1987\nBudi,1990\n", None),
        ("Ani,unknown,2026-01-13\nBudi,5,2026-01-14\n", None),
        ("Ani,N/A,7\nBudi,,8\nCici,5,9\n", None),
        ("7,Ani,2026-01-13\n", None),
        ("region,2025,2026\nJava,5,7\n", 1),
        (",name,score\na,x,absent\nb,y,3\nc,z,4\n", 1),
        ("name,a,b\nx,pending,pending\ny,late,late\nz,1,2\nw,3,4\n", 1),
        ("name,year\nAni,1987\nBudi,1990\nCici,1991\n", 1),
        ("Count,2\nname,amount\na,7\n", 2),
    ],
)
def test_the_header_is_the_real_one_or_header_row_is_asked_for(text, line):
    if line:
        assert layout.detect("a.csv", text, FileSettings(path="a"), []).header_row == line
    else:
        with pytest.raises(SourceError, match="header_row"):
            layout.detect("a.csv", text, FileSettings(path="a"), [])


def workbook(text):
    book = openpyxl.Workbook()
    for line in text.splitlines():
        book.active.append([int(cell) if cell.isdigit() else cell or None for cell in line.split(",")])
    book.save(out := io.BytesIO())
    return out.getvalue()


def test_a_workbook_with_details_a_legend_and_zip_headers_that_disagree_loads(files):
    data = bytearray(workbook("Station,Bogor,,,,Legend\nLatitude,-6.5\n" + LEGEND))
    for part in zipfile.ZipFile(io.BytesIO(data)).infolist():
        data[part.header_offset + 10] ^= 1
    files.source(path="a.xlsx").write("a.xlsx", bytes(data))
    files.run()
    assert files.sql('SELECT day("Date"), Tn, Tx FROM t ORDER BY 1') == [(13, 22, 30), (14, 23, 31)]
    files.write("a.xlsx", workbook("item,amount\ntea,10\nrice,35\nSales total,45"))
    assert "footer_rows = 1" in files.error()


@pytest.mark.usefixtures("bulk")
def test_an_unnamed_last_column_loads_however_late_its_first_value_comes(files):
    files.write("a.csv", "x,y,,\n" + "1,2,,\n" * 300)
    files.run()
    files.append("a.csv", "3,4,,late\n")
    files.run()
    assert list(files.types("t")) == ["x", "y", "column3", "column4"]
    assert files.table()[-2:] == [(1, 2, None, None), (3, 4, None, "late")]
    files.verify()


def test_parquet_that_only_arrow_reads_loads_and_a_damaged_page_names_its_file(files):
    rows = pa.table({"d": pa.array([Decimal("1.25")], pa.decimal128(20, 2))})
    pq.write_table(rows, files.path / "a.parquet", use_dictionary=False, column_encoding="BYTE_STREAM_SPLIT")
    files.source(path="*.parquet").run()
    assert files.table() == [(Decimal("1.25"),)]
    for name in "bc":
        pq.write_table(rows, files.path / f"{name}.parquet")
    data = (files.path / "c.parquet").read_bytes()
    files.write("c.parquet", data[:4] + b"\xff" * 20 + data[24:])
    assert "c.parquet is not a whole Parquet file" in files.error()


@pytest.mark.parametrize(
    ("copy", "between", "extra"),
    [("app.csv.1", "", ""), ("app-20260113.csv", "2026-01-01,3\n", ""), ("app.1.csv", "2026-01-01,3\n", "event_time")],
)
def test_a_run_between_the_copy_and_the_truncation_of_a_log_doubles_nothing(files, copy, between, extra):
    log = files.source(extra and 'event_time = "at"', "app*").write("app.csv", "at,n\n2026-01-01,1\n")
    files.run()
    files.append("app.csv", "2026-01-01,2\n")
    files.write(copy, log.read_bytes())
    files.append("app.csv", between)
    assert f"{copy} is left out" in files.run().warnings[0]
    files.write("app.csv", "at,n\n2026-01-01,4\n")
    assert files.counts() == (1, 0, 0)
    assert files.sql("SELECT list(n ORDER BY n) FROM t") == [([1, 2, 3, 4] if between else [1, 2, 4],)]
    files.verify()


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("item,qty,price,amount\na,1,10,10\nb,2,10,20\nc,5,2,10\nTotal sales,8,5,40\n", "footer_rows"),
        ("year,item,amount\n2026,a,10\n2026,b,20\n2026,c,15\n2026,Sales total,45\n", "footer_rows"),
        ("item;amount\na;1\u00a0000,50\nb;2\u00a0000,50\nTotal;3\u00a0001,00\n", "footer_rows"),
        ("item,amount\na,10 $\nb,20 $\nTotal,30 $\n", "footer_rows"),
        ("in,2026-10-13 10:00:00 UTC\nout,2026-10-13 11:00:00 UTC\n", "header_row"),
        ('Ann,"October 13, 2026"\nBob,"October 14, 2026"\n', "header_row"),
        ("Ann,.5\nBob,.7\nCy,1.2\n", "header_row"),
    ],
)
def test_a_total_or_a_missing_header_is_noticed_in_any_spelling_of_its_values(folder, text, setting):
    folder.settings('[sources.t]\npath = "a.csv"')
    folder.write("a.csv", text)
    assert setting in folder.pipeline.run().sources["t"].error


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ('id,kg,items\n1,2.375,"12,14"\n2,1.125,3\n3,4.625,"7,8,9"\n', ("1", "2.375", "12,14")),
        ("region,1/22/20,1/23/20\nJava,5,7\nSumatra,6,8\n", ("Java", "5", "7")),
        ('title\tnote\nA\t"line one\n\tindented"\nB\tx\n', ("A", "line one\n\tindented")),
    ],
)
def test_lists_of_numbers_dates_as_names_and_indented_notes_are_ordinary(folder, text, first):
    folder.settings('[sources.t]\npath = "a.csv"')
    folder.write("a.csv", text)
    folder.run()
    assert tuple(map(str, folder.rows("t")[0])) == first
