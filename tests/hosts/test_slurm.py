"""Two users run the manual's commands side by side on a real SLURM, and jobs of both meet their time limits.

Alice submits an array, whose head runs out of time. Bob submits one plain job with HEAD_IP, then adds a job of two
nodes, which runs out of time. The tests follow that one story, in order.
"""

import json
import re
import shutil

import pytest

from tests.cohorts import linear_study, table
from tests.hosts.slurm_cluster import ROOT, SECOND_NETWORK, USERS, SlurmCluster

SUBMIT, STATUS = re.findall(r"^```sh\n(.*?)\n```", (ROOT / "docs/slurm.md").read_text(), re.DOTALL | re.MULTILINE)
PLAIN_SUBMIT = re.sub(r"--array=\S+ ", "", SUBMIT)
SCRIPT, RUN = "examples/clusters/slurm.sbatch", "runs/first"
# Fits sign in, and after the first few wait for the test, so that the story does not depend on the machine's speed.
# They nap, as quick fits would all travel to one node in a batch, and leave none for the nodes that are awaited.
RECIPE = """\
import json, os, time
from pathlib import Path
from torch import nn

def linear(classes):
    if "RAY_RAYLET_PID" in os.environ and "SLURM_JOB_ID" in os.environ:
        import ray

        home, job = Path.home(), os.environ["SLURM_JOB_ID"]
        [node] = [node for node in ray.nodes() if node["NodeID"] == ray.get_runtime_context().get_node_id()]
        seen = {"job": job, "node": os.environ["SLURMD_NODENAME"], "ip": node["NodeManagerAddress"]}
        seen |= node["Resources"] | {"head": ray.get_runtime_context().gcs_address}
        with (home / "fits.jsonl").open("a") as file:
            print(json.dumps(seen), file=file)
        time.sleep(2)
        while (home / "hold").exists() and len(list(home.glob("runs/first/fits/*.npz"))) >= 2:
            time.sleep(0.5)
    return nn.Sequential(nn.AdaptiveAvgPool3d(4), nn.Flatten(), nn.Linear(64, classes))
"""


class Story:
    def __init__(self, slurm):
        self.slurm = slurm
        for user in USERS:
            home = slurm.home(user)
            linear_study(home, RECIPE, candidates=2)
            (home / "hold").touch()
            (home / SCRIPT).parent.mkdir(parents=True)
            small = (ROOT / SCRIPT).read_text().replace("--cpus-per-task=8", "--cpus-per-task=1")
            (home / SCRIPT).write_text(small.replace("--mem=32G", "--mem=4G"))

    def submit(self, user, command):
        return re.search(r"Submitted batch job (\d+)", self.slurm.run(command, user))[1]

    def log(self, user, job):
        file = self.slurm.home(user) / f"slurm-{job}.out"
        return file.read_text() if file.exists() else ""

    def fits(self, user):
        file = self.slurm.home(user) / "fits.jsonl"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def ray_nodes(self, user):
        return {(fit["head"], fit["job"], fit["node"]) for fit in self.fits(user)}

    def finished_fits(self, user):
        return {file: file.stat().st_mtime_ns for file in self.slurm.home(user).glob(f"{RUN}/fits/[!.]*.npz")}

    def wait_for_all_jobs(self):
        self.slurm.wait_until(lambda: not self.slurm.run("squeue -h"))
        return self.slurm.jobs()

    def wait_until(self, condition):
        self.slurm.wait_until(lambda: condition() or "FAILED" in self.slurm.jobs().values())
        assert condition(), self.slurm.logs()

    def play(self):
        slurm = self.slurm
        self.bobs_head = self.submit("bob", f"HEAD_IP={SECOND_NETWORK}1 {PLAIN_SUBMIT}")
        self.wait_until(lambda: "is the head" in self.log("bob", self.bobs_head))
        self.bobs_helpers = self.submit("bob", PLAIN_SUBMIT.replace("sbatch ", "sbatch --nodes=2 ", 1))
        self.wait_until(lambda: slurm.jobs()[self.bobs_helpers] == "RUNNING")
        self.array = self.submit("alice", SUBMIT)
        self.wait_until(lambda: len(self.ray_nodes("alice")) == 2 and len(self.ray_nodes("bob")) == 3)
        self.wait_until(lambda: all(len(self.finished_fits(user)) >= 2 for user in USERS))
        slurm.run(f"scontrol update JobId={self.array} ArrayTaskThrottle=2", "alice")

        [notice] = slurm.home("alice").glob(f"{RUN}/.nestfold/heads/*/notice.json")
        self.token = json.loads(notice.read_text())["token"]
        slurm.run(f"chmod go+x {RUN} {RUN}/.nestfold && chmod go+r {RUN}/.nestfold", "alice")  # as if she shared it
        self.token_as_bob_sees_it = slurm.run(f"ls {notice.parents[2]} && cat {notice}", "bob", expect=1)
        self.command_lines = slurm.run("ps -eww -o args", "bob")
        self.status_midway = slurm.run(STATUS, "alice", expect=1)
        self.kept = self.finished_fits("alice") | self.finished_fits("bob")

        tasks = [f"{self.array}_{task}" for task in (1, 2)]
        [self.alices_head] = [task for task in tasks if "is the head" in self.log("alice", task)]
        for user, job in (("alice", self.alices_head), ("bob", self.bobs_helpers)):
            slurm.run(f"scontrol update JobId={job} TimeLimit=1", user)
        self.wait_until(lambda: slurm.jobs()[self.bobs_helpers] == "TIMEOUT")
        (slurm.home("bob") / "hold").unlink()
        self.wait_until(lambda: len(self.ray_nodes("alice")) == 4)
        (slurm.home("alice") / "hold").unlink()
        self.states = self.wait_for_all_jobs()
        self.outside_attempts = slurm.packets_without_a_route()


@pytest.fixture(scope="module")
def story():
    with SlurmCluster() as slurm:
        story = Story(slurm)
        story.play()
        yield story


def test_both_studies_give_one_machines_predictions(story):
    story.slurm.run("nestfold run study.yaml --out alone --workers 1", "alice")
    alone = table(story.slurm.home("alice") / "alone", "predictions")
    assert len(alone) == 72
    for user in USERS:
        assert story.slurm.run(STATUS, user).startswith("complete")
        assert table(story.slurm.home(user) / RUN, "predictions").equals(alone)
        assert (story.slurm.home(user) / RUN / "report.html").exists()
    assert story.status_midway.startswith("running")


def test_two_jobs_met_their_time_limit_and_all_others_ended_with_the_study(story):
    unusual = {job: state for job, state in story.states.items() if state != "COMPLETED"}
    assert unusual == {story.alices_head: "TIMEOUT", story.bobs_helpers: "TIMEOUT"}, story.slurm.logs()
    assert len(story.states) == 8 + 2
    assert story.kept.items() <= (story.finished_fits("alice") | story.finished_fits("bob")).items()
    assert "Traceback" not in story.slurm.logs()


def test_a_job_took_over_from_the_head_and_late_jobs_started_nothing(story):
    logs = [story.log("alice", f"{story.array}_{task}") for task in range(1, 9)]
    assert sum("is the head" in log for log in logs) == 2
    assert "Another resumes the study" in story.log("alice", story.alices_head)
    assert len({job for _, job, _ in story.ray_nodes("alice")}) == 3
    assert all(log.startswith("The study is complete") for log in logs[3:]), logs


def test_the_users_shared_both_nodes_and_each_job_kept_to_its_allocation(story):
    for user in USERS:
        assert {fit["node"] for fit in story.fits(user)} == {"node1", "node2"}
        for fit in story.fits(user):
            assert (fit["CPU"], fit["memory"] + fit["object_store_memory"]) == (1, 4 * 2**30)
    assert all(fit["ip"].startswith(SECOND_NETWORK) for fit in story.fits("bob"))
    assert not any(fit["ip"].startswith(SECOND_NETWORK) for fit in story.fits("alice"))


def test_the_token_was_hidden_from_the_other_user(story):
    assert len(story.token) == 64
    assert "heads" in story.token_as_bob_sees_it.split() and "Permission denied" in story.token_as_bob_sees_it
    assert "raylet" in story.command_lines
    assert story.token not in story.command_lines + story.slurm.logs()


def test_nothing_looked_outside_and_nothing_is_left(story):
    assert story.outside_attempts == 0
    story.slurm.wait_until(lambda: not story.slurm.run("pgrep -a -u alice,bob || true"), seconds=10)
    assert "nf" not in [name[:2] for name in story.slurm.run("ls /tmp").split()]


def test_a_mistake_in_the_input_ends_every_job_after_one_try_and_can_be_mended(story):
    home = story.slurm.home("alice")
    shutil.move(home / "manifest.csv", home / "moved.csv")
    array = story.submit("alice", SUBMIT)
    states = story.wait_for_all_jobs()
    logs = [story.log("alice", f"{array}_{task}") for task in range(1, 9)]
    assert {states[f"{array}_{task}"] for task in range(1, 9)} == {"FAILED"}
    assert sum("is the head" in log for log in logs) == 1
    assert sum("manifest.csv" in log for log in logs) == 1 and sum("The study failed" in log for log in logs) == 7

    shutil.move(home / "moved.csv", home / "manifest.csv")
    job = story.submit("alice", PLAIN_SUBMIT)
    assert story.wait_for_all_jobs()[job] == "COMPLETED" and "Report:" in story.log("alice", job)
