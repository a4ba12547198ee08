"""Which candidates `check` times, and what it says of the device."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_prep.errors import InputError
from orchestrator.commands import check as checking
from orchestrator.commands.run import run_study
from orchestrator.observer import Observer
from orchestrator.sizing.paces import varied
from orchestrator.study.reading import build_study
from tests.cohorts import records, write_volumes
from tests.in_process import without_ray_or_figures
from tests.trainables.pretend_card import plugged_in
from trainables.devices import gpu_faults
from trainables.devices.description import CUDA_CONTEXT_BYTES
from trainables.training import timing

CANDIDATE = st.fixed_dictionaries(
    {"stem": st.sampled_from(["hara", "gentle"]), "width": st.sampled_from([8, 16, 64]), "lr": st.floats(1e-4, 1e-2)}
)


@settings(derandomize=True)
@given(st.lists(CANDIDATE, min_size=1, max_size=30))
def test_every_value_that_changes_the_cost_is_timed(candidates):
    timed = varied(candidates)
    for name in ("stem", "width"):
        assert {one[name] for one in timed} == {one[name] for one in candidates}
    assert len(timed) == len({(one["stem"], one["width"]) for one in timed}) <= 4


RECIPE = """\
import torch

class Net(torch.nn.Linear):
    def forward(self, x):
        torch.empty(self.megabytes * 10**6, dtype=torch.uint8, device=x.device)
        if self.unrepeatable:
            torch.zeros(1).put_(torch.tensor([0]), torch.ones(1))
        return super().forward(x.flatten(1))

def net(classes, megabytes=0, unrepeatable=False):
    net = Net(512, classes)
    net.megabytes, net.unrepeatable = megabytes, unrepeatable
    return net
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checked")
    write_volumes(folder, patients=12)
    (folder / "own.py").write_text(RECIPE)
    return folder


@pytest.fixture
def check(folder, monkeypatch):
    """On six cores and a pretend card, of which an eighth leaves torch 100 MB."""
    monkeypatch.setattr(checking, "offered_cpus", lambda _: 6)
    monkeypatch.setattr(timing, "_MOST_REPEATS", 2)

    def checked(methods, workers=None, fault=None, **resources):
        data = {"manifest": "manifest.csv", "positive": "ill", "size": 8, "cache": "cache"}
        methods = {name: {"recipe": "own.py:net", **chosen} for name, chosen in methods.items()}
        study = build_study({"data": data, "methods": methods, "folds": {"outer": 2}, "resources": resources}, folder)
        with plugged_in() as card, pytest.MonkeyPatch.context() as patch:
            card.total_memory = 8 * (CUDA_CONTEXT_BYTES + 10**8)
            patch.setattr(gpu_faults, "why_unusable", lambda: fault)
            return "\n".join(checking.check_study(study, Observer(), workers))

    return checked


def test_each_method_is_packed_by_its_own_memory_within_the_cores(check):
    said = check({"large": {"megabytes": 900}, "small": {"unrepeatable": True}})
    assert "large needs 0.9 GB a fit, and gets 0.5 of a card: 2 at a time" in said
    assert "small needs 0.0 GB a fit, and gets 0.125 of a card: 6 at a time" in said
    assert "with 2 to 6 at a time on Pretend card in bfloat16" in said
    assert "Power: a true difference in AUROC of about 0." in said and "with 3 `folds.repeats`" in said
    assert said.count("no deterministic GPU kernel for put_") == 1


def test_a_chosen_share_is_kept_unless_the_fit_outgrows_it(check):
    said = check({"large": {"megabytes": 900}, "small": {}}, workers=3, gpus_per_fit=0.25)
    assert "gets 0.5 of a card: 2 at a time" in said and "gets 0.25 of a card: 3 at a time" in said


@pytest.mark.parametrize(("share", "fault"), [(0, None), (None, "Update the driver."), (0.5, "Update the driver.")])
def test_without_the_card_every_core_is_used_and_a_fault_is_told(check, share, fault):
    said = check({"small": {}}, fault=fault, gpus_per_fit=share, cpus_per_fit=2)
    assert "with 3 at a time" in said and "Pretend card" not in said
    assert ("No GPU can be used here, so the estimate is for the CPU. Update the driver." in said) == bool(fault)


def test_a_fit_too_large_for_the_card_is_refused_with_the_mend(check):
    with pytest.raises(InputError, match=r"huge runs out of GPU memory.*batch_size"):
        check({"huge": {"megabytes": 5900}})


@pytest.mark.slow
def test_linear_fits_are_counted_and_features_that_a_run_has_cached_cost_nothing(tmp_path, monkeypatch):
    write_volumes(tmp_path, patients=12)
    probe = {"recipe": "probe", "model": "test_resnet", "pretrained": False, "size": 32}
    methods = {"a": probe, "b": probe | {"strength": 1}, "both": {"recipe": "ensemble"}}
    data = {"manifest": "manifest.csv", "positive": "ill", "size": 8}
    study = build_study({"data": data, "methods": methods, "folds": {"outer": 3}}, tmp_path)
    monkeypatch.setattr(timing, "_median_seconds", lambda work: 100.0)

    def estimate():
        *plan, last = checking.check_study(study, Observer(), 1)
        assert "  both combines a and b, with no training" in plan
        return re.match(r"Estimate: (\d+) fits, \d+ (s|min)", last).groups()

    cold = estimate()
    with without_ray_or_figures():
        run_study(study, tmp_path / "run", Observer(), 1, None)
    fits = len(records(tmp_path / "run"))
    assert (cold[1], estimate()[1]) == ("min", "s")
    assert int(cold[0]) == pytest.approx(fits, abs=6)
