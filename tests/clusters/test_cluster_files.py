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
from ray.scripts.scripts import start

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
@pytest.mark.parametrize("node", ["head", "worker"])
def test_rays_own_command_line_reads_each_start_as_private(file: Path, node: str) -> None:
    config = prepared(file)
    words = shlex.split(re.sub(r"\$\(.*?\)", "127.0.0.1", config[f"{node}_start_ray_commands"][-1]))
    options = start.make_context("start", words[words.index("start") + 1 :]).params
    assert options["disable_usage_stats"] and options["head"] == (node == "head")
    assert node == "worker" or (options["include_dashboard"] is False and "RAY_USAGE_STATS_REPORT_URL=" in words)
    assert config["auth_mode"] == "token"


def test_aws_takes_each_node_type_as_a_request_for_encrypted_disks() -> None:
    session = pytest.importorskip("botocore.session").get_session()
    from botocore.validate import validate_parameters

    request = session.get_service_model("ec2").operation_model("RunInstances").input_shape
    for kind in prepared(AWS)["available_node_types"].values():
        validate_parameters({**kind["node_config"], "MinCount": 1, "MaxCount": 1}, request)
        assert {disk["Ebs"]["Encrypted"] for disk in kind["node_config"]["BlockDeviceMappings"]} == {True}
