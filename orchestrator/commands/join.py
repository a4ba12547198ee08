"""`join`: one of a study's many cluster jobs. It works for the head, or is the head while there is no other."""

import contextlib
import os
import platform
import secrets
import sys
import time
from dataclasses import replace
from ipaddress import IPv4Address
from pathlib import Path

from data_prep.errors import InputError
from orchestrator.errors import StudyFailed
from orchestrator.execution.head_election import SILENCE_SECONDS, Heads, Notice
from orchestrator.execution.node import address_towards, child_process, cluster_environment, own_addresses, ray_node
from orchestrator.execution.start import offered_cpus, refuse_windows
from orchestrator.hashing import digest
from orchestrator.observer import Observer
from orchestrator.storage.run_folder import RunFolder

LOOK_SECONDS = 1.0
STARTS_PER_HEAD = 3
FAILURES = (1, 2)  # the exit statuses of a run that would fail again in the next job


def join_study(study_file: Path, out: Path, network: str | None, observer: Observer) -> int:
    """Return this job's exit status."""
    run_command = [sys.executable, "-P", "-m", "nestfold", "run", f"--out={out}", str(study_file.absolute())]
    return Job(study_file, out, run_command, network, observer).work()


class Job:
    """A job is the head at most once, so take-overs cannot go on for ever."""

    def __init__(
        self, study_file: Path, out: Path, run_command: list[str], network: str | None, observer: Observer
    ) -> None:
        """`run_command` runs the study once it is given an `--address`."""
        refuse_windows()
        self._study_file, self._run_command, self._tell = study_file, run_command, observer.tell
        self._folder = RunFolder(out)
        self._heads = Heads(self._folder.path)
        try:
            self._network = IPv4Address(network) if network else None
        except ValueError:
            raise InputError(f"--network (or HEAD_IP) is {network}: give an address such as 10.0.0.1.") from None
        self._array = os.environ.get("SLURM_ARRAY_JOB_ID", "")
        number = os.environ.get("SLURM_JOB_ID", f"with process id {os.getpid()}")
        if self._array:
            number = f"{self._array}_{os.environ['SLURM_ARRAY_TASK_ID']}"
        self._name = f"job {number} on {platform.node()}"

    def work(self) -> int:
        """Return an exit status when the study ends, or when this job can do no more for it."""
        first = self._heads.look()
        # An end that came before this job is news to it only if its own array met that end.
        old_end = first.number if first.notice and first.notice.ends_study else 0
        if old_end and (ends := [notice for notice in self._notices_of_array() if notice.ends_study]):
            return self._end_with(ends[-1])
        self._study, self._cpus_per_fit = self._read_study()
        for notice in self._notices_of_array():
            self._require_same_study(notice)
        if not first.vacant:
            self._tell("Waiting to hear from the head.")
        head, starts, free_at = 0, 0, time.monotonic()
        while True:
            seen = self._heads.look()
            if seen.notice and seen.notice.ends_study and seen.number != old_end:
                self._require_same_study(seen.notice)
                return self._end_with(seen.notice)
            if seen.vacant and self._folder.running:
                self._limit_wait_for_lock(free_at)
            else:
                free_at = time.monotonic()
                if seen.vacant and self._claim(seen.number + 1):
                    return self._lead(seen.number + 1)
            if seen.alive and seen.notice and seen.notice.address:
                head, starts = seen.number, starts + 1 if head == seen.number else 1
                self._follow(head, seen.notice, last_try=starts >= STARTS_PER_HEAD)
            else:
                time.sleep(LOOK_SECONDS)

    def _read_study(self) -> tuple[str, int]:
        from orchestrator.study.reading import load_study

        study = load_study(self._study_file)
        return digest(study.model_dump(mode="json")), study.resources.cpus_per_fit

    def _notices_of_array(self) -> list[Notice]:
        notices = map(self._heads.notice, self._heads.numbers())
        return [notice for notice in notices if notice and self._array and notice.array == self._array]

    def _require_same_study(self, notice: Notice) -> None:
        if notice.study != self._study:
            raise InputError(
                f"{self._study_file} is not the study that {notice.job} began in {self._folder.path}. "
                "Give another study another run folder. To change this one, cancel its jobs and submit them again."
            )

    def _end_with(self, notice: Notice) -> int:
        if notice.state == "failed":
            raise StudyFailed(f"The study failed, and the log of {notice.job} says why. Mend that, and submit again.")
        self._tell(f"The study is complete. Its results are in {self._folder.path}")
        return 0

    def _limit_wait_for_lock(self, since: float) -> None:
        if time.monotonic() - since > SILENCE_SECONDS:
            raise InputError(
                f"Another nestfold, which takes no jobs, is running in {self._folder.path}. Wait for it, or stop it. "
                "If there is none, this file system lacks flock and a killed job left .nestfold/lock there: delete it."
            )

    def _claim(self, number: int) -> bool:
        if self._read_study()[0] != self._study:
            raise InputError(f"{self._study_file} was edited while its jobs ran. Submit them again to run it as it is.")
        from orchestrator.commands.prepare import claim_run_folder
        from orchestrator.storage.input_copies import claim_copies
        from orchestrator.study.reading import load_study

        with contextlib.ExitStack() as stack:
            try:
                claim_run_folder(self._folder, [])
                claim_copies(load_study(self._study_file), self._folder.files)
                stack.enter_context(self._folder.locked())
            except InputError:
                if self._folder.running or number in self._heads.numbers():
                    return False
                raise
            return self._heads.claim(number)

    def _follow(self, head: int, notice: Notice, *, last_try: bool) -> None:
        """Work for this head for as long as it leads."""
        self._require_same_study(notice)
        self._tell(f"Joining {notice.job} at {notice.address}, with {offered_cpus(self._cpus_per_fit)} CPU(s).")
        with ray_node(address_towards(notice.address), notice.token, self._cpus_per_fit, notice.address) as node:
            while (seen := self._heads.look()).number == head and seen.alive:
                if not node.alive:
                    if last_try:
                        raise StudyFailed(
                            f"Ray stopped {STARTS_PER_HEAD} times in this job, so it leaves the study to the others. "
                            f"If it cannot reach {notice.address}, set HEAD_IP.\n{node.last_words}"
                        )
                    return
                time.sleep(LOOK_SECONDS)

    def _lead(self, number: int) -> int:
        """The study runs in a process of its own, so that nothing in it can hold up the notices or the hand-over."""
        notice = Notice(self._name, self._array, self._study)
        last = replace(notice, state="left")
        try:
            self._heads.post(number, notice)
            status = self._run_as_head(number, replace(notice, token=secrets.token_hex(32)))
            if status == 0 or status in FAILURES:
                last = replace(notice, state="failed" if status else "complete")
                return status
            raise StudyFailed(
                f"The run was stopped (status {status}), perhaps for want of memory. Another job resumes it."
            )
        except KeyboardInterrupt:
            self._tell("This job is ending. Another resumes the study; if none is left, submit again.")
            raise
        finally:
            self._heads.post(number, last)

    def _run_as_head(self, number: int, notice: Notice) -> int:
        with ray_node(self._head_ip(), notice.token, self._cpus_per_fit) as node, contextlib.ExitStack() as stack:
            run = None
            while True:
                status = run.poll() if run else None
                if status == 0:
                    return 0
                # Before a failure is believed: at a time limit, the run may lose its Ray before we are signalled.
                time.sleep(LOOK_SECONDS * (1 if status is None else 3))
                if not node.alive:
                    raise StudyFailed(f"Ray stopped in this job. Another job resumes the study.\n{node.last_words}")
                if status is not None:
                    return status
                if max(self._heads.numbers(), default=0) != number:
                    raise StudyFailed("This job was silent for too long, and another has taken over the study.")
                notice = replace(notice, address=node.head_address, beat=notice.beat + 1)
                self._heads.post(number, notice)
                if notice.address and run is None:
                    self._tell(
                        f"This job is the head, at {notice.address}, with {offered_cpus(self._cpus_per_fit)} CPU(s)."
                    )
                    command = [*self._run_command, f"--address={notice.address}"]
                    # Its scratch folder goes with the node's, even if it has to be killed at the time limit.
                    environment = cluster_environment(notice.token) | {"TMPDIR": str(node.scratch)}
                    run = stack.enter_context(child_process(command, env=environment))

    def _head_ip(self) -> str:
        own = own_addresses()
        if wanted := self._network:
            matches = [one for one in own if one.ip == wanted] or [one for one in own if wanted in one.network]
            if not matches:
                self._tell(f"This node has no address on the network of {wanted}, so it uses its first.")
            own = matches or own
        return str(own[0].ip) if own else "127.0.0.1"
