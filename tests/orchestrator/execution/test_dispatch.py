"""Scheduling and failure handling, on a simulated cluster with its own clock. tests/studies runs them on Ray."""

import itertools
import random
from dataclasses import dataclass, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import StudyFailed
from orchestrator.execution.dispatch import Dispatcher
from orchestrator.execution.executor import Assignment, Reply
from orchestrator.execution.first_contact import FirstContact
from orchestrator.execution.slots import Capacity, Claim
from orchestrator.execution.worker_monitor import WorkerMonitor
from orchestrator.search.gathering import Chunk
from orchestrator.storage.records import FitStore
from tests.orchestrator.plans import PIXELS, played_features, played_result, schedule_of
from trainables.devices.description import Hardware

HEAD, CPU_NODE, GPU_NODE = Claim(0, 0), Claim(4, 0), Claim(8, 1)
CPU, CARD = Hardware("a processor", "float32"), Hardware("a card", "bfloat16", 16 * 2**30)
SMALL = {"search": {"candidates": 3, "design": "thirds"}, "folds": {"outer": 3}}


@dataclass
class Placed:
    assignment: Assignment
    node: str | None = None
    ends: float = 0.0
    kept: int = 0

    @property
    def fit(self):
        return next(iter(self.assignment.jobs[self.kept :]), None)


class Simulation:
    """An executor. Each tick is a second; a node that an autoscaler adds takes 5, and leaves after 10 idle ones."""

    def __init__(self, folder, nodes, launchable=(), most=0, card=CARD, schedule=None, **sections):
        self.schedule, self.store = schedule or schedule_of(folder, **{**SMALL, **sections}), FitStore(folder)
        self.nodes, self.launchable, self.most, self.card = dict(nodes), launchable, most, card
        self.now, self.told, self.reports, self.trials, self.history = 0.0, [], [], {}, []
        self.names, self.last_used, self.asked_at = map(str, itertools.count()), {}, None
        self.seconds, self.outcome, self.each_tick = lambda fit: 2, lambda fit, claim: "kept", lambda: None
        self.workers_start, self.other_drivers = True, False
        self.recorded_seconds, self.batches, self.peak_gpu_bytes = 2.0, [], 7 * 2**30
        self.monitor = WorkerMonitor(self.schedule.maker.study.resources, None, self.told.append, lambda: self.now)

    def study(self):
        def begin(hardware):
            return Dispatcher(self.schedule, self.monitor, self.reports.append)

        self.work = FirstContact(self.monitor, self.schedule.fits_left, self.reports.append, begin)
        self.run(self.work)
        return self.schedule

    def capacity(self):
        room = max(0, self.most - len(self.nodes) + 1)
        return Capacity(dict(self.nodes), self.launchable, room, other_drivers=self.other_drivers)

    def run(self, work):
        while not work.over:
            work.survey(self.capacity())
            while assignment := work.assign(name := next(self.names)):
                self.trials[name] = Placed(assignment)
                self.batches += [assignment.jobs] * bool(assignment.jobs)
            for name, trial in list(self.trials.items()):
                fit, claim = trial.fit, trial.assignment.claim
                if trial.node is None and (node := self.room_for(claim)):
                    trial.node, trial.ends = node, self.now + (self.seconds(fit) if fit else 0)
                    self.history += [(fit, claim)] * bool(fit)
                    work.started(name)
                elif trial.node and trial.ends <= self.now:
                    self.finish(name, trial, self.outcome(fit, claim) if fit else "idle")
            self.tick(asked=any(trial.node is None for trial in self.trials.values()))

    def finish(self, name, trial, outcome):
        fit, claim, jobs = trial.fit, trial.assignment.claim, trial.assignment.jobs
        if outcome == "kept" and not isinstance(fit, Chunk):
            self.store.keep(fit.key, played_result(self.schedule, fit), self.recorded_seconds)
            if trial.kept + 1 < len(jobs):
                trial.kept += 1
                trial.ends = self.now + self.seconds(trial.fit)
                self.history.append((trial.fit, claim))
                return
        reply = replace(self.reply(trial.node, claim), outcome=outcome, not_begun=len(jobs[trial.kept + 1 :]))
        if isinstance(fit, Chunk):
            reply = replace(reply, encoded=played_features(PIXELS, fit.rows), seconds=len(fit.rows) / 10)
        if outcome == "dies":
            self.work.died(name, "killed")
        elif self.work.replied(name, reply):
            return
        del self.trials[name]

    def reply(self, node, claim):
        return Reply(node, f"host-{node}", self.card if claim.gpus else CPU, peak_gpu_bytes=self.peak_gpu_bytes)

    def room_for(self, claim):
        for name, node in self.nodes.items() if self.workers_start else ():
            held = [claim, *(trial.assignment.claim for trial in self.trials.values() if trial.node == name)]
            if sum(one.cpus for one in held) <= node.cpus and sum(one.gpus for one in held) <= node.gpus:
                return name
        return None

    def lose(self, node):
        del self.nodes[node]
        for name in [name for name, trial in self.trials.items() if trial.node == node]:
            del self.trials[name]
            self.work.died(name, "its node is gone")

    def tick(self, *, asked):
        self.now += 1
        assert self.now < 20_000, "the study never ends"
        self.each_tick()
        self.last_used |= {trial.node: self.now for trial in self.trials.values()}
        self.asked_at = (self.asked_at or self.now) if asked else None
        if asked and self.capacity().room and self.now - self.asked_at >= 5:
            self.nodes[name := next(self.names)], self.asked_at = self.launchable[0], None
            self.last_used[name] = self.now
        for name in [name for name in self.nodes if self.launchable and self.now - self.last_used.get(name, 1e9) > 10]:
            del self.nodes[name]


def is_last_refit(fit):
    return fit.request.keep_model and "2" in fit.split.held_out


def test_a_cluster_grows_from_none_to_its_limit_and_shrinks_for_a_last_long_fit(tmp_path):
    search = {"candidates": 9, "design": "thirds"}
    cluster = Simulation(tmp_path, {"head": HEAD}, [GPU_NODE], most=3, search=search, precision="float32")
    cluster.seconds = lambda fit: 200 if is_last_refit(fit) else 6
    assert cluster.study().complete
    nodes = [report.nodes - 1 for report in cluster.reports]
    assert (nodes[0], max(nodes), nodes[-1]) == (0, 3, 1)
    assert "for a node with 1 CPU and 1 GPU" in cluster.reports[0].waiting
    assert cluster.told[1:] == ["Fits run on a card."]


def test_a_cluster_grows_no_further_than_its_ready_fits_can_use(tmp_path):
    methods = {"m": {"recipe": "contrastive"}}
    cluster = Simulation(
        tmp_path, {"head": HEAD}, [GPU_NODE], most=8, methods=methods, search={"validate_fixed": False}
    )
    cluster.seconds = lambda fit: 100
    assert len(cluster.study().records) == 3 == max(report.nodes - 1 for report in cluster.reports)


def test_a_node_that_never_comes_ends_the_wait(tmp_path):
    cluster = Simulation(tmp_path, {"head": HEAD}, resources={"wait_minutes": 2})
    with pytest.raises(StudyFailed, match="No node with 1 CPU and 0 GPUs came in 2 minutes"):
        cluster.study()
    assert 120 <= cluster.now < 125


@pytest.mark.parametrize("since", [0, 12], ids=["from the start", "later"])
@pytest.mark.parametrize("nodes_last", [10**6, 30], ids=["nodes stay", "nodes come and go"])
def test_nodes_whose_workers_never_start_end_the_wait(tmp_path, since, nodes_last):
    cluster = Simulation(tmp_path, {"head": HEAD}, [CPU_NODE], most=1, resources={"wait_minutes": 2})

    def each_tick():
        cluster.workers_start = cluster.now < since
        cluster.last_used = dict.fromkeys(list(cluster.nodes)[1:], cluster.now)
        if cluster.now % nodes_last == 0 and len(cluster.nodes) > 1:
            cluster.lose(list(cluster.nodes)[-1])

    cluster.each_tick = each_tick
    with pytest.raises(StudyFailed, match=r"No fit has started in 7 min, though.*\n.*costs money"):
        cluster.study()
    assert 420 <= cluster.now < 440 and bool(cluster.history) == bool(since)


def test_workers_that_die_as_they_start_end_the_study_with_the_cause(tmp_path):
    cluster = Simulation(tmp_path, {"head": CPU_NODE})
    cluster.each_tick = lambda: [cluster.finish(*trial, "dies") for trial in list(cluster.trials.items())]
    with pytest.raises(StudyFailed, match=r"No worker could be started\.\nkilled"):
        cluster.study()


def test_idle_workers_call_the_driver_no_more_often_on_a_large_machine(tmp_path):
    cluster, calls_a_second = Simulation(tmp_path, {"head": Claim(64, 0)}), []

    def each_tick():
        naps = [trial.assignment.idle_seconds for trial in cluster.trials.values() if not trial.assignment.jobs]
        calls_a_second.append(sum(1 / nap for nap in naps))

    cluster.each_tick = each_tick
    assert cluster.study().complete and 0 < max(calls_a_second) < 101


def test_a_study_waits_its_turn_behind_another_however_long_that_takes(tmp_path):
    cluster = Simulation(tmp_path, {"head": CPU_NODE}, resources={"wait_minutes": 2})
    cluster.workers_start, cluster.other_drivers = False, True

    def each_tick():
        cluster.other_drivers, cluster.workers_start = cluster.now < 3000, cluster.now > 3060

    cluster.each_tick = each_tick
    assert cluster.study().complete
    assert "for other work on the cluster to free 1 CPU" in cluster.reports[2000].waiting


def test_nodes_that_never_last_a_fit_stop_the_study_and_memory_is_not_blamed(tmp_path):
    cluster = Simulation(tmp_path, {"head": HEAD}, [CPU_NODE], most=1)
    cluster.seconds = lambda fit: 60
    cluster.each_tick = lambda: cluster.now % 10 == 0 and cluster.lose(list(cluster.nodes)[-1])
    with pytest.raises(StudyFailed, match="lost its node 40 times, and no fit finished meanwhile"):
        cluster.study()
    assert cluster.now < 450


def test_a_fit_that_brings_its_nodes_down_fails_alone(tmp_path):
    cluster = Simulation(tmp_path, {"head": HEAD, "steady": Claim(2, 0)}, search={"candidates": 9})

    def each_tick():
        for name, trial in list(cluster.trials.items()):
            if trial.node and trial.fit and trial.fit is cluster.history[0][0]:
                cluster.monitor.node_losses.append(cluster.now)
                cluster.finish(name, trial, "dies")

    cluster.each_tick = each_tick
    [cause] = cluster.study().causes_of_failure()
    assert "1 fit(s) of m failed" in cause and "kept losing its node" in cause


def test_a_claim_that_only_a_lost_node_could_hold_shrinks_to_the_nodes_that_are_left(tmp_path):
    cluster = Simulation(tmp_path, {"small": Claim(2, 0), "large": Claim(8, 0)})
    cluster.outcome = lambda fit, claim: "out_of_memory" if fit is cluster.history[0][0] and claim.cpus < 8 else "kept"

    def each_tick():
        if "large" in cluster.nodes and cluster.history and cluster.history[0][0].key in cluster.schedule.records:
            cluster.lose("large")

    cluster.each_tick = each_tick
    assert cluster.study().complete
    assert max(claim.cpus for _, claim in cluster.history) == 8 and cluster.history[-1][1] == Claim(2, 0)


def test_gpu_nodes_that_join_a_run_on_cpus_get_its_fits(tmp_path):
    cluster = Simulation(tmp_path, {"head": Claim(1, 0)})
    cluster.each_tick = lambda: cluster.now == 8 and cluster.nodes.update(late=GPU_NODE)
    assert cluster.study().complete
    shares = [claim.gpus for _, claim in cluster.history]
    assert shares[0] == 0 and shares == sorted(shares) and shares[-1] == 1
    assert cluster.told[:2] == ["Fits run on a processor.", "Fits also run on a card."]
    [note] = cluster.told[2:]
    assert "stays float32" in note and "a card would train faster in bfloat16" in note


@pytest.mark.parametrize("share", [None, 0.5, 1])
def test_a_gpu_that_torch_cannot_use_is_named_and_every_core_trains(tmp_path, share):
    card = replace(CPU, gpu_fault="Upgrade the driver.")
    cluster = Simulation(tmp_path, {"laptop": GPU_NODE}, card=card, resources={"gpus_per_fit": share})
    assert cluster.study().complete
    assert "host-laptop cannot be used" in cluster.told[0] and cluster.told[0].endswith("Upgrade the driver.")
    assert {claim for _, claim in cluster.history} == {Claim(1, 0)}
    assert max(report.busy_slots for report in cluster.reports) == 8


@pytest.mark.parametrize("share", [None, 0.5])
def test_a_card_that_admits_one_process_gets_one_fit_at_a_time_and_is_not_given_up(tmp_path, share):
    card = replace(CARD, gpu_bytes=80 * 2**30)
    cluster = Simulation(tmp_path, {"node": GPU_NODE}, card=card, resources={"gpus_per_fit": share})

    def each_tick():
        refused = sum(trial.node is not None for trial in cluster.trials.values()) > 1
        cluster.card = replace(CPU, gpu_fault="Another program holds it.") if refused else card

    cluster.each_tick = each_tick
    assert cluster.study().complete
    shares = [claim.gpus for _, claim in cluster.history]
    assert 0 < min(shares) < 1 and shares[-5:] == [1] * 5
    assert sum("a whole card from now on" in line for line in cluster.told) == 1


def test_a_fit_far_past_its_time_is_named_once_and_shown_until_it_ends(tmp_path):
    cluster = Simulation(tmp_path, {"head": CPU_NODE})
    cluster.seconds = lambda fit: 500 if is_last_refit(fit) else 2
    cluster.study()
    [named] = [line for line in cluster.told if "may hang" in line]
    assert "The fit of m (lr " in named and "held-out folds 2," in named
    assert 300 < sum(bool(report.overdue) for report in cluster.reports) < 500


@pytest.mark.parametrize("outcome", ["dies", "out_of_memory"])
def test_a_fit_that_lacks_memory_gets_more_of_its_node_and_then_fails_by_name(tmp_path, outcome):
    cluster = Simulation(tmp_path, {"head": CPU_NODE})
    cluster.outcome = lambda fit, claim: outcome if is_last_refit(fit) else "kept"
    schedule = cluster.study()
    assert sorted({claim.cpus for fit, claim in cluster.history if is_last_refit(fit)}) == [1, 2, 4]
    [cause] = schedule.causes_of_failure()
    assert "1 fit(s) of m failed" in cause and "memory" in cause


def test_lost_nodes_are_not_held_against_a_fit(tmp_path):
    cluster = Simulation(tmp_path, {"head": HEAD}, [CPU_NODE], most=1, methods={"m": {"recipe": "contrastive"}})
    cluster.seconds = lambda fit: 60
    cluster.each_tick = lambda: cluster.now % 40 == 0 and cluster.now < 600 and cluster.lose(list(cluster.nodes)[-1])
    assert cluster.study().complete
    assert len(cluster.history) > 3 * 12 and {claim for _, claim in cluster.history} == {Claim(1, 0)}


def test_progress_holds_the_best_inner_scores_and_nothing_of_the_outer_fits(tmp_path):
    cluster = Simulation(tmp_path, {"head": CPU_NODE})
    cluster.seconds = lambda fit: 50 if fit.request.keep_model else 2
    schedule = cluster.study()
    best = sum(search.winner.scores[1.0] for search in schedule.searches) / 3
    assert next(report for report in cluster.reports if report.methods).methods[0].best_inner_score is None
    assert [report.methods[0].best_inner_score for report in cluster.reports[-30:]] == [pytest.approx(best)] * 30
    assert f"best inner auroc so far {best:.3f}" in cluster.reports[-1].details()[1]
    [method] = schedule.progress()
    assert method.fits_done == method.fits_planned == len(schedule.records)


@pytest.mark.slow
@settings(derandomize=True, max_examples=12, deadline=None)
@given(seed=st.integers(0, 10**6), most=st.integers(1, 5), kind=st.sampled_from([CPU_NODE, GPU_NODE]))
def test_whatever_nodes_come_and_go_each_fit_is_kept_once_and_the_same_settings_win(tmp_path_factory, seed, most, kind):
    calm = Simulation(tmp_path_factory.mktemp("calm"), {"head": CPU_NODE}).study()
    cluster, draw = Simulation(tmp_path_factory.mktemp("spot"), {"head": HEAD}, [kind], most), random.Random(seed)
    cluster.seconds = lambda fit: draw.randint(1, 12)

    def take_a_node_back():
        if cluster.history and len(cluster.nodes) > 1 and draw.random() < 0.05:
            cluster.lose(draw.choice(list(cluster.nodes)[1:]))

    cluster.each_tick = take_a_node_back
    stormy = cluster.study()
    assert stormy.complete and stormy.records.keys() == calm.records.keys()
    assert [vars(search.winner) for search in stormy.searches] == [vars(search.winner) for search in calm.searches]
    assert all(report.busy_slots <= report.slots for report in cluster.reports)
