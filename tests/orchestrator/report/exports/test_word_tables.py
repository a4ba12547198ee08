import docx
from docx.shared import Cm

from orchestrator.report.exports.word_tables import add_table


def test_a_table_of_a_hundred_classes_is_cut_into_blocks_that_word_can_open():
    lines, document = [[f"{row} <{column}>" for column in range(102)] for row in range(3)], docx.Document()
    add_table(document, lines, Cm(17))
    assert {cell.text for table in document.tables for row in table.rows for cell in row.cells} == set().union(*lines)
    for table in document.tables:
        assert len(table.columns) <= 63 and sum(column.width for column in table.columns) <= Cm(17)
