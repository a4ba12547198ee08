"""The cluster files, read as Ray's launcher reads them. Nothing is launched, which tests/hosts does."""

import re
import shlex
import subprocess
import tomllib
from pathlib import Path
from typing import Any

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from ray.autoscaler._private.util import prepare_config, validate_config

ROOT = Path(__file__).parents[2]
AWS, LAB = ROOT / "cluster.yaml", ROOT / "examples/clusters/lab.yaml"
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())

launcher_files = pytest.mark.parametrize("file", [AWS, LAB], ids=lambda file: file.name)


def prepared(file: Path) -> dict[str, Any]:
    """With Ray's defaults filled in, since those install a nightly Ray and open the dashboard."""
    return prepare_config(yaml.safe_load(file.read_text()))


@launcher_files
def test_ray_accepts_the_file_and_bash_its_commands(file: Path) -> None:
    config = prepared(file)
    validate_config(config)
    commands = [command for key, listed in config.items() if key.endswith("_commands") for command in listed]
    assert subprocess.run(["bash", "-n"], input="\n".join(commands), text=True).returncode == 0


@launcher_files
@pytest.mark.parametrize("node", ["head", "worker"])
def test_nodes_install_the_checkout_with_pins_that_the_project_allows(file: Path, node: str) -> None:
    commands = prepared(file)[f"{node}_setup_commands"]
    [install] = [shlex.split(command) for command in commands if re.search(r"\bray\b", command)]
    assert install[-1] == "~/nestfold-src"
    pins = {Requirement(word).name: word.partition("==")[2] for word in install if "==" in word}
    allowed = {one.name: one.specifier for one in map(Requirement, PYPROJECT["project"]["dependencies"])}
    assert pins.keys() == {"ray", "torch", "timm"}
    assert all(version in allowed[name] for name, version in pins.items())
    [python] = re.findall(r"--python (\d+\.\d+\.\d+)", " ".join(commands))
    assert python in SpecifierSet(PYPROJECT["project"]["requires-python"])


def test_both_kinds_of_cluster_are_set_up_alike() -> None:
    assert prepared(LAB)["setup_commands"] == prepared(AWS)["setup_commands"]


@launcher_files
def test_only_the_code_is_uploaded(file: Path) -> None:
    config = prepared(file)
    packages = {pattern.rstrip("*") for pattern in PYPROJECT["tool"]["setuptools"]["packages"]["find"]["include"]}
    needed = {*packages, "pyproject.toml", PYPROJECT["project"]["readme"], "LICENSE"}
    assert config["file_mounts"] == {f"~/nestfold-src/{name}": name for name in needed}
    assert all((ROOT / name).exists() for name in needed)
    assert not config["cluster_synced_files"]


@launcher_files
def test_ray_needs_a_token_and_serves_no_dashboard(file: Path) -> None:
    config = prepared(file)
    head, worker = (config[f"{node}_start_ray_commands"][-1] for node in ("head", "worker"))
    assert config["auth_mode"] == "token"
    assert "--include-dashboard=false" in head
    assert "--disable-usage-stats" in head and "--disable-usage-stats" in worker
    assert "RAY_USAGE_STATS_REPORT_URL= ray start" in head


def test_aws_encrypts_every_disk() -> None:
    config = prepared(AWS)
    for node in config["available_node_types"].values():
        assert {disk["Ebs"]["Encrypted"] for disk in node["node_config"]["BlockDeviceMappings"]} == {True}


def test_aws_fits_run_on_spot_gpus_that_start_from_none() -> None:
    config = prepared(AWS)
    head = config["available_node_types"].pop(config["head_node_type"])
    [worker] = config["available_node_types"].values()
    assert head["resources"] == {"CPU": 0} and "InstanceMarketOptions" not in head["node_config"]
    assert worker["min_workers"] == 0 < worker["max_workers"] and worker["resources"]["GPU"] > 0
    assert worker["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
