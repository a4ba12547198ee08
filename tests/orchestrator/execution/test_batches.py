"""Quick fits and chunks of samples, on test_dispatch's simulated cluster."""

from collections import Counter

import pytest

from orchestrator.execution.slots import Claim
from orchestrator.search.gathering import Chunk
from orchestrator.storage import held_records
from tests.orchestrator.execution.test_dispatch import CPU_NODE, GPU_NODE, HEAD, Simulation
from tests.orchestrator.plans import PROBE, probe_schedule

STRENGTHS = {"m": {**PROBE, "strength": {"log": [1e-5, 1e-1]}}}


def quick(folder, nodes, *autoscaler, methods=STRENGTHS):
    schedule = probe_schedule(folder, methods=methods, search={"candidates": 16})
    cluster = Simulation(folder, nodes, *autoscaler, schedule=schedule)
    cluster.recorded_seconds, cluster.seconds = 0.03, lambda job: 0
    return cluster


def test_quick_fits_travel_together_and_neither_slots_nor_forgetting_change_a_result(tmp_path, monkeypatch):
    few = quick(tmp_path / "few", {"head": Claim(1, 0)})
    alone = few.study()
    monkeypatch.setattr(held_records, "HELD_BYTES", 0)
    many = quick(tmp_path / "many", {"head": CPU_NODE})
    spread = many.study()
    assert alone.complete and alone.records.keys() == spread.records.keys() and len(spread.records._probabilities) == 1
    scores = [[[one.by_fold for one in search.candidates] for search in run.searches] for run in (alone, spread)]
    assert scores[0] == scores[1]
    assert max(map(len, few.batches)) > 20 and max(map(len, many.batches)) <= 48 / 8
    assert set(Counter(job.key for job, _ in many.history).values()) == {1}


@pytest.mark.parametrize("outcome", ["error", "dies"])
def test_a_fault_within_a_batch_is_pinned_on_its_fit_and_costs_no_other(tmp_path, outcome):
    cluster, culprits = quick(tmp_path, {"head": Claim(1, 0)}), []

    def outcome_of(job, claim):
        if not culprits and len(cluster.batches[-1]) > 4:
            culprits.append(cluster.batches[-1][2].key)
        return outcome if job.key in culprits else "kept"

    cluster.outcome = outcome_of
    schedule = cluster.study()
    assert list(schedule.errors) == culprits
    assert sum(bool(schedule.refit_record(search)) for search in schedule.searches) == 1, "two folds share that fit"
    assert {count for key, count in Counter(job.key for job, _ in cluster.history).items() if key not in culprits} == {
        1
    }


def test_the_encoder_gets_a_gpu_and_more_of_it_if_need_be_and_linear_fits_get_none_nor_a_new_node(tmp_path):
    cluster = quick(tmp_path, {"head": HEAD, "node": Claim(2, 1)}, [GPU_NODE], 3)
    cluster.outcome = lambda job, claim: "out_of_gpu_memory" if claim.gpus == 0.5 else "kept"
    cluster.peak_gpu_bytes = 4 * 2**30
    assert cluster.study().complete
    claims = {(isinstance(job, Chunk), claim.gpus) for job, claim in cluster.history}
    assert claims == {(True, 1), (True, 0.5), (False, 0)}
    assert "The encoder of m ran out of GPU memory: retrying with 1 CPU and 1 GPU." in cluster.told
    assert not any("precision" in line for line in cluster.told)
    nodes = [report.nodes for report in cluster.reports if report.fits_done]
    assert nodes == sorted(nodes, reverse=True)
    assert any("m: 2 of 24 samples encoded" in report.details() for report in cluster.reports)


def test_an_encoder_that_fails_is_named_once_and_other_methods_finish(tmp_path):
    cluster = quick(tmp_path, {"head": CPU_NODE}, methods={"broken": PROBE, "sound": {**PROBE, "size": 48}})
    cluster.outcome = lambda job, claim: "error" if job.method == "broken" else "kept"
    schedule = cluster.study()
    assert list(schedule.causes_of_failure()) == ["The features of broken could not be computed."]
    assert {search.plan.method for search in schedule.searches if schedule.refit_record(search)} == {"sound"}
