import ast
from pathlib import Path

import pytest
from timm.layers import BatchNormAct2d
from torch import nn

import trainables
from trainables.kernels.private_names import batch_norms, cpu_has_bfloat16


def test_every_batch_normalisation_is_found_and_no_other_norm():
    wanted = [nn.BatchNorm1d(2), nn.BatchNorm2d(2), nn.BatchNorm3d(2), nn.SyncBatchNorm(2), BatchNormAct2d(2)]
    others = [nn.InstanceNorm2d(2, track_running_stats=True), nn.GroupNorm(1, 2), nn.LayerNorm(2)]
    assert batch_norms(nn.Sequential(nn.Sequential(*wanted), *others)) == wanted


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="needs Linux's list of the processor's features")
def test_torch_and_linux_agree_on_bfloat16():
    assert cpu_has_bfloat16() == ("avx512_bf16" in Path("/proc/cpuinfo").read_text().split())


def internals_in(file):
    """Private names of any object but `self`, private imports, and torch's raw operators."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            names = [node.attr]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = ".".join([getattr(node, "module", ""), *(alias.name for alias in node.names)]).split(".")
        else:
            continue
        yield from (name for name in names if name == "ops" or (name.startswith("_") and not name.endswith("__")))


def test_only_kernels_use_torchs_internals():
    files = Path(trainables.__file__).parent.rglob("*.py")
    assert {file.parent.name for file in files if any(internals_in(file))} == {"kernels"}
