import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RUN = Path(__file__).parents[2] / "formats/1/own_recipe/run"
MISTYPED = "data: {manifest: cohort.csv}\nmethods: {net: {recipe: contrastive, batchsize: 8}}\n"


@pytest.mark.parametrize(
    ("arguments", "status", "also_unused"),
    [
        (["--help"], 0, {"numpy", "orchestrator.study"}),
        (["status", "."], 0, {"numpy", "orchestrator.study"}),
        (["run", "study.yaml", "--out", "run"], 2, set()),
    ],
)
def test_quick_answers_import_neither_torch_nor_ray(tmp_path, arguments, status, also_unused):
    (tmp_path / "study.yaml").write_text(MISTYPED)
    shutil.copy(RUN / "run.json", tmp_path)
    command = [sys.executable, "-X", "importtime", "-m", "nestfold", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "ray", "pandas", *also_unused}
    assert done.returncode == status and "Traceback" not in done.stderr
