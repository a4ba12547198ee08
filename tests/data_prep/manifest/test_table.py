import csv
import io

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.errors import InputError
from data_prep.manifest.table import read_table

HEADER = ["path", "patient", "label"]
FRENCH = [["é/1.nii", "007", "épaississement léger"], ["b, c.nii", "07", "None"], ["d.nii", "7", "NA"]]
KOREAN = [[f"{number}.nii", f"환자{number}", label] for number, label in enumerate(["정상", "비용종", "유두종"] * 4)]


def as_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize(
    ("encoding", "rows"),
    [("utf-8", FRENCH), ("utf-8-sig", FRENCH), ("utf-16", FRENCH), ("cp1252", FRENCH), ("cp949", KOREAN)],
)
def test_delimiters_and_encodings_give_the_same_text(tmp_path, delimiter, encoding, rows):
    (tmp_path / "t.csv").write_bytes(as_text([HEADER, *rows], delimiter=delimiter).encode(encoding))
    table = read_table(tmp_path / "t.csv")
    assert [list(table.columns), *table.to_numpy().tolist()] == [HEADER, *rows]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_rows_keep_their_numbers_below_a_title_and_between_empty_rows(tmp_path, name):
    rows = [["Sinus study", "", ""], [], HEADER, ["a.nii", 7, "x"], ["", "", ""], ["b.nii", "007", " y "]]
    if name == "t.csv":
        (tmp_path / name).write_bytes(as_text(rows).encode())
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / name)
    assert read_table(tmp_path / name).to_dict("index") == {
        4: {"path": "a.nii", "patient": "7", "label": "x"},
        6: {"path": "b.nii", "patient": "007", "label": "y"},
    }


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"a,b,a\n1,2,3\n", "2 columns are named 'a'"),
        ("t.csv", b"a,b\n1,2\n1,2,3\n4,5\n", "row 3: '3' lies beyond"),
        ("t.csv", b'a,b,c\n1,2,3\n1,2,"big\n4,5,6\n7,8,9\n', "row 3: a quotation mark is not closed"),
        ("t.tsv", b'a\tb\tc\n1\t2\t"\n4\t5\t"\n7\t8\t9\n', "row 2: a quotation mark is not closed"),
        ("t.xlsx", b"not a workbook", "cannot be read as a table"),
        ("t.xls", b"old", "Save it as xlsx"),
    ],
)
def test_a_broken_table_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / name)


CELL = st.text("ab1 ,;|\"'=\\#é", min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(rows=st.lists(st.lists(CELL, min_size=3, max_size=3), min_size=1, max_size=5), mark=st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, mark):
    path = tmp_path_factory.getbasetemp() / "property.csv"
    path.write_bytes(as_text([HEADER, *rows], delimiter=mark).encode("utf-8-sig"))
    assert read_table(path).to_numpy().tolist() == rows


def test_a_note_may_have_several_lines_and_a_comma(tmp_path):
    (tmp_path / "t.csv").write_text('a,b,note\n1,2,"seen twice\nleft, then right"\n4,5,\n')
    assert read_table(tmp_path / "t.csv")["note"].tolist() == ["seen twice\nleft, then right", ""]


@pytest.mark.parametrize("title", ["", "Sinuses, 2020;;\n"])
def test_semicolons_separate_though_every_row_has_as_many_commas(tmp_path, title):
    (tmp_path / "t.csv").write_text(f"{title}path;label;size, mm\na.nii;x;3,5\nb.nii;y;12,25\n")
    table = read_table(tmp_path / "t.csv")
    assert table.to_dict("list") == {"path": ["a.nii", "b.nii"], "label": ["x", "y"], "size, mm": ["3,5", "12,25"]}


def test_a_single_column_keeps_its_marks(tmp_path):
    (tmp_path / "t.csv").write_text("path\na;1.png\nb.png\nc.png\n")
    assert read_table(tmp_path / "t.csv")["path"].tolist() == ["a;1.png", "b.png", "c.png"]


def test_a_workbooks_ids_are_read_as_shown_and_its_measurements_in_full(tmp_path):
    cells = [(7, "000"), (7, "General"), (1234, "000"), (12, '"P"\\-000'), (0.125, "0.0"), (8, "0.00"), (10**17, "0")]
    book = openpyxl.Workbook()
    book.active.append(["id"])
    for row, (value, form) in enumerate(cells, start=2):
        book.active.cell(row, 1, value).number_format = form
    book.save(tmp_path / "t.xlsx")
    shown = ["007", "007", "1234", "P-012", "0.125", "8", "1.00000000000000E+17"]
    assert read_table(tmp_path / "t.xlsx")["id"].tolist() == shown
