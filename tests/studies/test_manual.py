"""The manual's examples, run as a reader would run them, from a wheel installed outside the checkout."""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from orchestrator.study.reading import build_study, write_study
from tests.cohorts import ENV, write_volumes

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment with the built wheel, which borrows only the libraries from this one."""
    folder = tmp_path_factory.mktemp("installed")
    for name in ("nestfold", "orchestrator", "trainables", "data_prep"):
        shutil.copytree(ROOT / name, folder / "source" / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder / "source")
    python = folder / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    [libraries] = folder.glob("venv/lib/*/site-packages")
    (libraries / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [python, "-m", "pip", "-q"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, folder / "source"], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--ignore-installed", *folder.glob("*.whl")], check=True)
    shutil.rmtree(folder / "source")
    assert (libraries / "orchestrator/report/pages/templates/report.html.j2").exists()
    return {**ENV, "PATH": f"{python.parent}:{ENV['PATH']}"}


@pytest.fixture
def folder(tmp_path):
    """A reader's folder, with a data_prep.py of their own."""
    for manifest in (write_volumes(tmp_path), write_volumes(tmp_path / "new", patients=8, seed=1)):
        manifest.write_text(manifest.read_text().replace("ill", "anomaly"))
    (tmp_path / "data_prep.py").write_text("raise SystemExit('the wrong data_prep')")
    return tmp_path


def run(command, folder, env):
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.long
def test_the_first_study(installed, folder):
    """With no internet, and so with random weights; and with few epochs."""
    starting, *commands = blocks("docs/first-study.md", "sh")
    offline = installed | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "no weights")}
    assert "copy it to this machine as" in run(["sh", "-ec", starting], folder, offline)
    study = YAML(typ="safe").load(folder / "study.yaml")
    study["methods"]["frozen"] = {"recipe": "probe", "model": "test_resnet", "pretrained": False}
    study["methods"]["network"] = {"recipe": "finetune", "epochs": 2}
    study["folds"]["repeats"] = 1
    write_study(study, folder / "study.yaml")
    said = run(["sh", "-ec", "".join(commands)], folder, offline)
    estimated, done = (int(re.search(pattern, said)[1]) for pattern in (r"Estimate: (\d+) fits", r"complete: (\d+)"))
    assert done / 1.5 < estimated < done * 1.5
    assert study["data"]["positive"] == "anomaly"
    assert len((folder / "predicted/predictions.csv").read_text().splitlines()) == 1 + 16


@pytest.mark.long
def test_the_python_page(installed, folder):
    (folder / "script.py").write_text("".join(blocks("docs/python.md", "python")))
    assert "AUROC" in run(["python", "script.py"], folder, installed)


def test_every_whole_study_file_in_the_manual_is_valid():
    studies = [YAML(typ="safe").load(block) for page in PAGES for block in blocks(page, "yaml")]
    whole = [study for study in studies if {"data", "methods"} <= set(study)]
    assert len(whole) >= 3
    for study in whole:
        assert build_study(study).methods


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
