import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.report import output
from orchestrator.report.output import Output, deciding_code, fingerprint


def test_only_unedited_files_of_an_earlier_report_are_cleared_away(tmp_path):
    Output(tmp_path).write({"tables/old.csv": b"1", "tables/edited.csv": b"1"}, {}, "", None)
    (tmp_path / "tables" / "edited.csv").write_text("2")
    Output(tmp_path).write({"tables/new.csv": b"1"}, {}, "", None)
    assert sorted(file.name for file in (tmp_path / "tables").iterdir()) == ["edited.csv", "new.csv"]


@pytest.mark.slow
def test_the_fingerprint_covers_all_our_code_that_a_report_loads_and_every_template():
    code = (
        "import sys, orchestrator.commands.report, orchestrator.report.compose, orchestrator.report.text.account;"
        "print(*(getattr(module, '__file__', None) for module in list(sys.modules.values())), sep='\\n')"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    root = Path(output.__file__).parents[2]
    loaded = {file for file in map(Path, printed.splitlines()) if file.is_relative_to(root)}
    ours = {file for file in loaded if "site-packages" not in file.relative_to(root).parts}
    others = {file for file in (root / "orchestrator/report").rglob("*.*") if file.suffix not in (".py", ".pyc")}
    assert {"metrics.py", "word.py", "page.css", "report.html.j2"} <= {file.name for file in ours | others}
    assert ours | others <= set(deciding_code())


@pytest.mark.parametrize("name", ["evaluation/statistics/metrics.py", "report/pages/templates/page.css", "input.csv"])
def test_an_edit_changes_the_fingerprint(tmp_path, monkeypatch, name):
    package = tmp_path / "orchestrator"
    monkeypatch.setattr(output, "__file__", str(package / "report/output.py"))
    (package / name).parent.mkdir(parents=True)
    (package / name).write_text("1")
    before = fingerprint([package / "input.csv"])
    assert fingerprint([package / "input.csv"]) == before
    (package / name).write_text("2")
    assert fingerprint([package / "input.csv"]) != before
