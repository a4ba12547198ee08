"""The Word file, read back as a supervisor's program would."""

import io
import re

import docx
import pytest
from PIL import Image

from orchestrator.commands.score import score_file
from tests.orchestrator.evaluation.synthetic import predictions_table

LABEL = r"(?:Table|Figure) S?\d+"


@pytest.mark.slow
def test_every_table_and_figure_is_numbered_captioned_and_cited_in_order(tmp_path):
    table = predictions_table(patients=40, folds=2)
    table.assign(site=table["patient"].str[-1].astype(int) % 2).to_csv(tmp_path / "p.csv", index=False)
    report = score_file(tmp_path / "p.csv", tmp_path / "out", positive="anomaly", subgroups=["site"], resamples=100)
    assert {"characteristics", "decision_curve", "subgroup_differences"} <= report.tables.keys()
    document = docx.Document(tmp_path / "out/tables/results.docx")
    headings = [each.text for each in document.paragraphs if each.style.name == "Heading 1"]
    assert headings == ["Methods", "Results", "Supplement"]
    cited = re.findall(LABEL, " ".join(each.text for each in document.paragraphs if each.style.name == "Normal"))
    captions = document.element.xpath("//w:p[w:pPr/w:pStyle/@w:val='Caption']")
    labels = [re.match(LABEL, caption.text)[0] for caption in captions]
    assert len(labels) == len(document.tables) and sorted(cited) == sorted(labels)
    for series in ("Table ", "Table S", "Figure ", "Figure S"):
        for found in cited, labels:
            numbers = [int(number) for label in found for number in re.findall(rf"^{series}(\d+)", label)]
            assert numbers == list(range(1, len(numbers) + 1))
    assert {"Table 1", "Table S1", "Figure 1"} <= set(labels)
    assert len(document.inline_shapes) == len(report.figures)
    for file in report.figures.values():
        assert file.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert Image.open(io.BytesIO(file.with_suffix(".png").read_bytes())).info["dpi"] == pytest.approx(
            (300, 300), 1e-4
        )
