"""A table as people save it reads as the clean one does, or else is refused with the cause."""

import csv
import gzip
import io
import math

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem

from glassgraph import GlassgraphError
from glassgraph.graphs.file import File
from glassgraph.graphs.labels import read_labels
from glassgraph.graphs.readers import read_files
from glassgraph.graphs.table import table_of

HEADER = ["name", "smiles", "solubility"]
ROWS = [
    ["Ethanol", "CCO", 1.1],
    ["1,2-Dichloroethane", "ClCCCl", -1.06],
    ["Acide acétique", "CC(=O)O", 1.225],
    ["Benzene; pure", "c1ccccc1", -1.64],
]


def written(rows, separator=",", point=".", newline="\n"):
    text = io.StringIO()
    cells = [[str(c).replace(".", point) if isinstance(c, float) else c for c in row] for row in rows]
    csv.writer(text, delimiter=separator, lineterminator=newline).writerows(cells)
    return text.getvalue()


def read(text, name="table.csv"):
    return read_files([File(name, text.encode() if isinstance(text, str) else text)])


def as_rows(contents):
    values = read_labels(contents.table, "solubility").values
    return [[g.name, g.smiles, value] for g, value in zip(contents.graphs.data, values.tolist(), strict=True)]


@settings(max_examples=60)
@given(
    separator=st.sampled_from(",;\t|"),
    point=st.sampled_from(".,"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    mark=st.sampled_from(["", "\ufeff"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    title=st.sampled_from(
        [[], [["Measured in May, at 25 °C"], []], [["Results", "", ""], ["by:", "lab 2", ""]]]
    ),
    blank=st.sampled_from([[], [[]], [["", "", ""]]]),
)
def test_every_way_to_save_a_table_gives_the_same_molecules(
    separator, point, newline, mark, case, title, blank
):
    rows = [*title, [case(name) for name in HEADER], *blank, *ROWS[:2], *blank, *ROWS[2:], *blank]
    contents = read(mark + written(rows, separator, point, newline))
    assert (as_rows(contents), contents.skipped) == (ROWS, [])


def test_a_workbook_is_read_from_the_sheet_that_has_the_molecules():
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("Data")
    for row in [["Results"], [], *([None, *row] for row in [HEADER, *ROWS])]:
        sheet.append(row)
    book.save(saved := io.BytesIO())
    contents = read(saved.getvalue(), "book.xlsx")
    assert as_rows(contents) == ROWS
    assert "'Data'" in contents.notes[0]


def test_a_compressed_table_and_a_repeated_header():
    assert (
        as_rows(read(gzip.compress(written([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]).encode()), "t.csv.gz"))
        == ROWS
    )


def test_the_smiles_column_is_found_by_its_cells():
    assert as_rows(read(written([["name", "structure", "solubility"], *ROWS]))) == ROWS
    assert [graph.smiles for graph in read(written(ROWS)).graphs.data] == [row[1] for row in ROWS]


def test_unreadable_rows_are_listed_by_line_and_labels_stay_with_their_molecules():
    contents = read(written([HEADER, ROWS[0], ["ring", "C1CC", 9.0], [], ["none", "", 8.0], *ROWS[1:]]))
    assert as_rows(contents) == ROWS
    assert [entry.partition(":")[0] for entry in contents.skipped] == ["row 3", "row 5"]
    assert "'C1CC' is not a valid SMILES" in contents.skipped[0]


def test_smi_files_with_and_without_a_header():
    contents = read("CCO ethyl alcohol\n\nC1CC ring\nC\n", "list.smi")
    assert [(graph.smiles, graph.name) for graph in contents.graphs.data] == [
        ("CCO", "ethyl alcohol"),
        ("C", "C"),
    ]
    assert contents.skipped[0].startswith("line 3:")
    contents = read("SMILES Name solubility\nCCO a 1.5\nCC b -2.25\nC c 0.5\n", "list.smi")
    assert as_rows(contents) == [["a", "CCO", 1.5], ["b", "CC", -2.25], ["c", "C", 0.5]]


def test_an_sdf_file_gives_what_its_smiles_would():
    text = io.StringIO()
    with Chem.SDWriter(text) as writer:
        for name, smiles, value in ROWS:
            molecule = Chem.AddHs(Chem.MolFromSmiles(smiles))
            molecule.SetProp("_Name", name)
            molecule.SetDoubleProp("solubility", value)
            writer.write(molecule)
    contents = read("broken\n\n\n  1 x\nM  END\n$$$$\n" + text.getvalue().replace("\n", "\r\n"), "set.sdf")
    assert as_rows(contents) == [[name, smiles, pytest.approx(value)] for name, smiles, value in ROWS]
    assert contents.skipped == ["record 1: RDKit cannot read its structure."]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("smiles,y\n", "no rows"),
        ("smiles,y\nC1CC,1\n", "no molecule that can be read. In row 2"),
        ("smiles,y\nCCO,1\nCC,2,5\nC,3\n", "row 3: '5' is in column 3, which has no name"),
        ("smiles,y\n" + "CCO,1\n" * 300 + "CC,2,5\n", "line 302"),
        ("smiles,y,y\nCCO,1,2\n", "two columns named 'y'"),
        ("solute smiles,solvent smiles\nCCO,CCC\n", "several columns of SMILES"),
        ("colour,shape\nred,round\nblue,flat\n", "neither molecules nor edges"),
        ("name,smiles\nacétone,CC(C)=O\n".encode("cp1252"), r"not UTF-8 text \(line 2\)"),
        ("smiles\nCCO\n".encode("utf-16"), "not UTF-8"),
        ("smiles\nCCO\n".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(content, cause):
    with pytest.raises(GlassgraphError, match=cause):
        read(content)


def labels(*cells, kind=None, **others):
    return read_labels(table_of("t", len(cells), {"value": list(cells), **others}, "row"), "value", kind)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "2,000", "3"], [1234.5, 2000, 3]),
        (["1.234,5", "2.000", "3"], [1234.5, 2000, 3]),
        (["1 234,5", "−0,25", "1,5e-3"], [1234.5, -0.25, 0.0015]),
        (["0,125", "1,250", "n/a"], [0.125, 1.25, math.nan]),
        (["1.250", "2.125", "50%"], [1.25, 2.125, 0.5]),
        (["1.5", "2,5", "inf"], [1.5, 2.5, math.nan]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    assert labels(*cells, kind="regression").values.tolist() == pytest.approx(values, nan_ok=True)


def test_a_number_with_two_readings_is_settled_by_the_other_columns_or_refused():
    assert labels("1,250", "2,125", kind="regression", mass=["0,5", "1"]).values.tolist() == [1.25, 2.125]
    with pytest.raises(GlassgraphError, match=r"row 1: '1,250' in 'value' could be 1250 or 1.25"):
        labels("1,250", "2,125", kind="regression")


def test_a_value_that_is_no_number_is_reported_and_not_used():
    found = labels("1.5", "<0.1", "2.25", "3.5")
    assert found.known.tolist() == [0, 2, 3]
    assert "'<0.1' in row 2" in found.notes[0]


def test_classes_ignore_letter_case_and_number_format():
    found = labels("Active", "inactive", "ACTIVE", "", "Active", "none", "none")
    assert found.class_names == ["Active", "inactive", "none"]
    assert found.values.tolist() == pytest.approx([0, 1, 0, math.nan, 0, 2, 2], nan_ok=True)
    assert labels("+", "-", "-", "+").class_names == ["+", "-"]
    found = labels("10", "2", "2.0", "10")
    assert (found.class_names, found.values.tolist()) == (["2", "10"], [1, 0, 0, 1])
