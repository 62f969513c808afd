import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pollex.errors import PollexError
from pollex.tables import numbers, read_rows, read_table, with_types, write_table

COLUMNS = ("start_s", "position")


@given(
    times=st.lists(st.floats(0, 9999).map(lambda t: round(t, 2)), min_size=1, max_size=5),
    style=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ",")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    title=st.sampled_from(["", "Rests of run 1, first half\n\n", "sep=;\n"]),
    header=st.sampled_from([COLUMNS, ("Start (s)", " POSITION ")]),
)
def test_a_table_reads_the_same_however_it_was_saved(
    tmp_path_factory, times, style, encoding, newline, title, header
):
    delimiter, decimal = style
    rows = [header, *((str(t).replace(".", decimal), "höher") for t in times), ("", "")]
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    path.write_bytes((title + newline.join(map(delimiter.join, rows))).encode(encoding))
    table = read_table(path, COLUMNS)
    assert list(numbers(table, "start_s", path)) == times
    assert set(table["position"]) == {"höher"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("time,name\n1,A", "no header with the columns start_s, position"),
        ("start_s,position\n1,5,A", "line 2: more cells than the header"),
        ("start_s,position\n\nsoon,A", "line 3: start_s is 'soon'"),
        ("start_s,position\n1e999,A", "line 2"),
        ("start_s;position\n1.234;A\n5,5;B", "decimal or a thousands sign"),
        ('start_s,position\n"1,234",A', "decimal or a thousands sign"),
        ('start_s,position\n1,"A\n2,B\n3,C', "Close its quotation mark"),
        ('start_s,position,note\n1,A,x\n2,B,"\n3,C,"\n', "line 3: a quotation mark opens"),
        ("1,A\nstart_s,position\n2,B", "line 1: this row stands above the header"),
        ("# 1,A\nstart_s,position\n2,B", "line 1: this row stands above the header"),
        ("start_s,position\n# 1,A\n2,B", "line 2: start_s is '# 1'"),
        ("position,start_s,weight\nA,12,06", "may be 12 or 12,06"),
        ("position,start_s,note\nA,3.5,late\nA,12,06", "may be 12 or 12,06"),
        ("start_s,position,wieght\n1,A,1", "Did you mean weight"),
        ("start_s,position,Position\n1,A,B", "two columns named position"),
        ("start_s,position\n" + "1,A\n" * 100_001, "over 100,000 rows"),
        ("PK\3\4\0\0\0\0", "not a text file"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_ambiguous_is_refused(tmp_path, text, message):
    path = tmp_path / "table.csv"
    path.write_text(text)
    with pytest.raises(PollexError, match=message):
        numbers(read_table(path, COLUMNS, ("weight",)), "start_s", path)


@given(st.text(st.characters(categories=["L", "N", "S"]), min_size=1, max_size=8))
@example("moved A→C")
@example("α")
@example('# 2, "late"')
def test_text_in_utf8_stays_as_it_was(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text.csv"
    pd.DataFrame({"position": [text], "start_s": [1.5]}).to_csv(path, index=False)
    assert list(read_table(path, COLUMNS)["position"]) == [unicodedata.normalize("NFC", text)]


def test_whole_numbers_side_by_side_are_cells(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("start_s,position,weight\n12,1,1\n15,2,\n")
    assert list(numbers(read_table(path, COLUMNS, ["weight"]), "start_s", path)) == [12, 15]


def test_a_programs_log_keeps_all_its_columns(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text('Pilot\n,Cue,flash.started,text,\n0,free,1.5,"Rest,\nthen move, fast",\n1,,2.5')
    assert read_table(path, [], others=True).to_dict("list") == {
        "Cue": ["free", ""],
        "flash.started": ["1.5", "2.5"],
        "text": ["Rest,\nthen move, fast", ""],
    }


def test_ditto_marks_merge_no_rows_of_free_columns(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text('id,group,age\na,patient,30\nb,",31\nc,",32\n')
    with pytest.raises(PollexError, match="line 3: a quotation mark"):
        read_table(path, ["id"], others=True)


def test_free_columns_become_numbers_where_they_can(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("cue;time;key;note\nFree;1,5;1;\nfree;n/a;x;\n;2,25;2;\n")
    table = with_types(read_table(path, [], others=True), path)
    assert table.astype(object).fillna("?").to_dict("list") == {
        "cue": ["Free", "Free", "?"],
        "time": [1.5, "?", 2.25],
        "key": ["1", "x", "2"],
        "note": ["?"] * 3,
    }


def test_clear_thousands_signs_are_read(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("start_s;position\n1.024,5;A\n1 024,5;A\n1,024.5;A\n")
    assert list(numbers(read_table(path, COLUMNS), "start_s", path)) == [1024.5] * 3


def test_rows_without_a_header(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("Coefficients\n1,5;-2e-3\n\n3;4\n")
    assert list(numbers(read_rows(path), 1, path)) == [-0.002, 4]


def test_text_stays_text_and_comes_back_as_it_was(tmp_path):
    names = ["=1+1", "@A", "-", "+x", "A-C"]
    path = tmp_path / "out.csv"
    write_table(pd.DataFrame({"start_s": [-1, 2, 3, 4, np.nan], "position": names}), path)
    assert path.read_text().split()[1:] == ["-1.0,'=1+1", "2.0,'@A", "3.0,'-", "4.0,'+x", ",A-C"]
    assert list(read_table(path, COLUMNS)["position"]) == names


def test_a_table_is_written_as_pandas_would(tmp_path):
    table = pd.DataFrame(
        {
            "float": [0.0, -0.0, np.nan, 1e-7, 1e22, np.inf],
            "single": np.float32([0.1, 0.1, np.nan, 2, 3, 4]),
            "count": pd.array([1, None, 1, 3, 4, 5], "Int64"),
            "share": pd.array([0.5, None, 1, 3, 4, 5], "Float64"),
            "flag": [True, False] * 3,
            "text": ["a,b", None, 'é "x"', "", "two\nlines", "a,b"],
            "mixed": [1, True, 1.0, None, "x", np.nan],
        }
    )
    for rows in (table, table[:0]):
        write_table(rows, tmp_path / "out.csv")
        expected = rows.to_csv(index=False, lineterminator="\n")
        assert (tmp_path / "out.csv").read_bytes() == expected.encode()
