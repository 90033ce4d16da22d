import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tinynesy.sdk.support.errors import InputError
from tinynesy.sdk.tables import table as tables
from tinynesy.sdk.tables.table import read_table

CLEAN = "rain,météo,edge(1,2)\n1,sun,0\n0,fog,\n1,sun,1\n"
COLUMNS = ("rain", "météo", "edge(1,2)")
ROWS = [["1", "sun", "0"], ["0", "fog", ""], ["1", "sun", "1"]]


@pytest.fixture
def read(tmp_path):
    def read(text, known=(), name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / name, known)

    return read


def separated(separator):
    return "".join(separator.join(row) + "\n" for row in [COLUMNS, *ROWS])


@pytest.mark.parametrize("known", [(), COLUMNS])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        *map(separated, [";", "\t", "|", ", ", " ; "]),
        "sep=;\n" + separated(";"),
        CLEAN.replace("edge(1,2)", '"edge(1,2)"').replace("sun", ' "sun"'),
        "\n \n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n"),
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
        "Weather log\n" + CLEAN,
        "Weather log,,\n,,\nExported on 2024-01-05,,\n" + CLEAN,
        "Weather log, May\n\n" + CLEAN,
        "Weather log, May, Oslo\n" + separated(";"),
        "Site:,Oslo\nYear:,2024\n" + CLEAN,
        "# made by hand, twice, at home, in May\n" + CLEAN,
        "# " + CLEAN,
        ",rain,météo,edge(1,2)\n0,1,sun,0\n1,0,fog,\n2,1,sun,1\n",
        CLEAN.replace("0,fog", "rain,météo,edge(1,2)\n0,fog"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text, known):
    table = read(text, known)
    assert (table.columns, table.rows) == (COLUMNS, ROWS)


def test_lines_count_titles_blank_rows_and_line_breaks_in_cells(read):
    assert read('Log\n\na,"b\nc"\n1,0\n\n0,0\n').lines == [5, 7]


@pytest.mark.parametrize(
    ("text", "columns", "first"),
    [
        ("0,1,1\n1,0,0\n", None, ["0", "1", "1"]),
        ("0,1\n", None, ["0", "1"]),
        ("0 1  1\n 1 0 0 \n", None, ["0", "1", "1"]),
        ("a b\n1 0\n", ("a", "b"), ["1", "0"]),
        ("Title\n0,1,1\n1,0,0\n", None, ["0", "1", "1"]),
        ("1,,\n0,1,1\n", None, ["1", "", ""]),
        ("1,0,\n0,1,\n", None, ["1", "0", ""]),
        ("NA,1\n0,1\n", None, ["NA", "1"]),
        ("red,,\nblue,big,old\nred,big,new\n", None, ["red", "", ""]),
        ("red,big\nblue,big\nred,small\n", None, ["red", "big"]),
        ("colour,size\nred,big\nblue,small\n", ("colour", "size"), ["red", "big"]),
        ("red,big\nred,big\nblue,small\n", None, ["red", "big"]),
        ("x,y\n0,1\n1,1\n", ("x", "y"), ["0", "1"]),
        ("0,1,2\n1,1,0\n", ("0", "1", "2"), ["1", "1", "0"]),
        ("0,1,2\n1,1,2\n", None, ["0", "1", "2"]),
        ("edge(1,2)\n1\n0\n", ("edge(1,2)",), ["1"]),
        ("Log, May\nrain\n1\n0\n", ("rain",), ["1"]),
        ("risk level\nvery high\nvery low\n", ("risk level",), ["very high"]),
        ("age,b\n(0,5],1\n(5,9],0\n", ("age", "b"), ["(0,5]", "1"]),
        ("a;b\n0,5;1,5\n2,5;0,5\n", ("a", "b"), ["0,5", "1,5"]),
    ],
)
def test_the_header_is_told_from_the_data(read, text, columns, first):
    table = read(text)
    assert (table.columns, table.rows[0]) == (columns, first)


def test_a_data_file_has_no_header_unless_names_stand_over_values(read):
    assert read("red,big\nblue,small\n", name="a.data").columns is None
    assert read("a,b\n0,1\n", name="a.data").columns == ("a", "b")


def test_known_names_find_a_header_that_looks_like_data(read):
    assert read("on,off\n1,0\n", ["on", "off"]).columns == ("on", "off")
    assert read("Log,May\nrain,sun\nlow,high\n", ["Sun", "rain"]).columns == ("rain", "sun")


def test_a_row_of_separators_is_skipped_with_a_notice(read):
    table = read(CLEAN + ",,\n,,\n")
    assert table.rows == ROWS
    assert ":5: skipped this row of empty cells and 1 more" in table.notices[0].message
    table.check_steps()


def test_a_blank_line_in_one_column_is_not_lost_in_silence(read):
    assert read('a\n1\n""\n0\n').rows == [["1"], ["?"], ["0"]]
    assert not read("a\n\n1\n\n0\n\n1\n\n").notices
    with pytest.raises(InputError, match=":3: this row of empty cells may or may not be a step"):
        read("a\n1\n\n0\n1\n").check_steps()


def test_a_row_of_separators_among_steps_is_refused(read):
    with pytest.raises(InputError, match=":3: this row of empty cells may or may not be a step"):
        read(CLEAN.replace("0,fog,", ",,")).check_steps()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,0,1\n1,0\n", ":3: this row has 2 cells, and the header has 3"),
        ("a,b,c\n1,0\n1,0\n1,1\n", ":2: this row has 2 cells, and the header has 3"),
        ("a,b\n1,0,1\n1,1,1\n", ":2: this row has 3 cells, and the header has 2"),
        ("a,b\nx,y,z\nx,y,w\nx,q,z\n", ":2: this row has 3 cells, and the header has 2"),
        ("a,b\n1,0\n1\n0\n1\n", ":3: this row has 1 cell, and the header has 2"),
        ("a,b\n1;0\n0;1\n", ":1: this row looks like a header, but its separator"),
        ("0,1\n0,1,1\n1,1,1\n", ":2: this row has 3 cells, and line 1 has 2"),
        ("1\n0,1,1\n1,1,1\n", ":2: this row has 3 cells, and line 1 has 1"),
        ("0,x,1\n0,1,1\n1,0,0\n", ":1: cannot tell whether this row is a header"),
        ('a,b\n"1,0\n0,1\n1,1\n', ":2: a quotation mark is not closed"),
        ("a,b,a\n1,0,1\n", ":1: columns 1 and 3 are both named 'a'"),
        ("a,,b\n1,0,1\n", ":1: column 2 has values and no name"),
        ("a,b\n", "has a header and no rows"),
        ("\n,,\n", "is empty"),
        ("a,b\n1,é\n".encode("latin-1"), ":2: the file is not UTF-8"),
        ("a,b\n1,0\n".encode("utf-16-le"), "is not a text table"),
    ],
)
def test_what_could_be_misread_is_refused_with_the_place(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 10)
    with pytest.raises(InputError, match="the limit is 10 B"):
        read(CLEAN)


@given(st.data(), st.sampled_from(",;\t"), st.integers(1, 4))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, data, separator, width):
    cell = st.sampled_from(["0", "1", "?", "red", "a,b", "x;y", 'say "hi"', "f(1,2)", "two words"])
    rows = data.draw(st.lists(st.lists(cell, min_size=width, max_size=width), min_size=1))
    header = tuple(f"p({index},k)" for index in range(width))
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([header, *rows])
    (path := tmp_path_factory.getbasetemp() / "written.csv").write_text(text.getvalue())
    table = read_table(path, header)
    assert (table.columns, table.rows) == (header, rows)
