"""What users see, and what is kept, when a study cannot simply run to its end."""

import contextlib
import re
import shutil
import signal
import subprocess

import matplotlib
import psutil
import pytest

from tests.clusters.loopback_cluster import can_isolate, isolated_network
from tests.cohorts import (
    ENV,
    LINEAR_RECIPE,
    NESTFOLD,
    linear_study,
    nestfold,
    records,
    start_nestfold,
    study_file,
    table,
    wait_for,
)


def test_a_live_run_is_private_refuses_a_second_and_leaves_nothing_on_ctrl_c(tmp_path):
    linear_study(tmp_path)
    methods = {
        name: {"recipe": "own.py:linear", "epochs": 1, "nap": nap} for name, nap in (("quick", 0), ("slow", 600))
    }
    study, run, home = study_file(tmp_path, methods), tmp_path / "run", tmp_path / "home"
    home.mkdir()
    (tmp_path / "data_prep.py").write_text("raise SystemExit('the wrong data_prep')")
    env = {**ENV, "HOME": str(home), "MPLCONFIGDIR": matplotlib.get_cachedir()}  # its list of fonts is for the report
    driver = start_nestfold("run", study, "--out", run, cwd=tmp_path, env=env)
    wait_for(lambda: records(run), driver)

    assert "already running" in nestfold("run", study, "--out", run, expect=2).stderr
    assert nestfold("status", run, expect=1).stdout.startswith("running")
    started, sockets = psutil.Process(driver.pid).children(recursive=True), []
    for process in [psutil.Process(driver.pid), *started]:
        with contextlib.suppress(psutil.Error):
            sockets += process.net_connections("inet")
    assert sockets and {one.laddr.ip for one in sockets} <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    [server] = [process.environ() for process in started if process.name() == "gcs_server"]
    assert server["RAY_AUTH_MODE"] == "token" and len(server["RAY_AUTH_TOKEN"]) == 64

    driver.send_signal(signal.SIGINT)
    output = driver.communicate(timeout=60)[0]
    assert driver.returncode == 130 and "Traceback" not in output and "ray" not in output.lower()
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in psutil.wait_procs(started, timeout=2)[1])
    assert not list(home.iterdir())
    assert nestfold("status", run, expect=1).stdout.startswith("incomplete")
    nestfold("report", run, expect=1)
    assert re.search("unfinished|incomplete", (run / "report.html").read_text(), re.IGNORECASE)


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """The folder of a study with a broken method and diverging ones, and what it said. Traced where that can be."""
    folder = tmp_path_factory.mktemp("troubled")
    linear_study(folder, LINEAR_RECIPE.replace("time.sleep(nap)", "assert nap == 0, 'my own mistake'"))
    methods = {
        "broken": {"recipe": "own.py:linear", "nap": 1.0, "lr": {"log": [1e-3, 1e-1]}},
        "wild": {"recipe": "own.py:linear", "epochs": 3, "lr": {"choice": [1e38, 1e-2]}},
        "hopeless": {"recipe": "own.py:linear", "epochs": 3, "lr": 1e38},
    }
    study, prefix = study_file(folder, methods, folds={"outer": 4}), []
    with contextlib.ExitStack() as stack:
        if shutil.which("strace") and can_isolate():
            holder, isolated = isolated_network()
            stack.callback(holder.kill)
            calls = "trace=connect,sendto,sendmmsg"
            prefix = [*isolated, "strace", "-f", "--seccomp-bpf", "-qq", "-e", calls, "-o", folder / "trace"]
        return folder, nestfold("run", study, "--out", folder / "run", expect=1, prefix=prefix).stderr


def test_a_run_tries_no_address_but_loopback(troubled):
    folder, _ = troubled
    if not (folder / "trace").exists():
        pytest.skip("needs strace, Linux user namespaces and iproute2")
    tried = set(re.findall(r'sin6?_port=htons\((\d+)\).*?"([\d.:a-f]+)"', (folder / "trace").read_text()))
    assert tried and {address for _, address in tried} <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert "53" not in {port for port, _ in tried}


def test_a_broken_recipe_stops_early_and_shows_its_own_traceback_once(troubled):
    folder, said = troubled
    run = folder / "run"
    assert said.count("AssertionError: my own mistake") == 1
    assert f'File "{folder / "own.py"}", line 5' in said
    fits = table(run, "fits")
    assert 1 <= len(fits.query("method == 'broken'")) <= 5 and set(fits.query("method == 'broken'")["status"]) == {
        "failed"
    }

    assert set(fits.query("method == 'wild'")["status"]) == {"diverged", "done"}
    assert set(table(run, "search").query("chosen == 'True'")["settings"]) == {'{"lr": 0.01}'}
    assert "hopeless has no model in 4 fold(s)" in said
    assert set(table(run, "predictions")["method"]) == {"wild"}
    assert nestfold("status", run, expect=1).stdout.startswith("incomplete")

    (folder / "own.py").write_text(LINEAR_RECIPE)
    before = records(run)
    nestfold("prepare", folder / "study.yaml", "--out", run)
    assert table(run, "fits").empty and records(run) == before, "an edited recipe reuses no fit, and loses none"


def test_a_gpu_that_is_not_there_is_an_error_at_once(tmp_path):
    linear_study(tmp_path)
    study = study_file(tmp_path, {"linear": {"recipe": "own.py:linear"}}, resources={"gpus_per_fit": 0.5})
    said = nestfold("run", study, "--out", tmp_path / "run", expect=2, env={**ENV, "CUDA_VISIBLE_DEVICES": ""}).stderr
    assert "0.5 GPUs, which no node has" in said and "Traceback" not in said


@pytest.mark.long
def test_a_full_disk_is_named_and_the_next_run_mends_it(tmp_path):
    isolated_network()[0].kill()
    study, disk = linear_study(tmp_path), tmp_path / "disk"
    disk.mkdir()
    run = f"{NESTFOLD} run {study} --out {disk}/run"
    script = (
        f"mount -t tmpfs -o size=50m none {disk}; {NESTFOLD} prepare {study} --out {disk}/run >/dev/null; "
        f"mount -o remount,size=$(($(df -k --output=used {disk} | tail -1) + 80))k {disk}; "
        f"{run}; echo first $?; ls {disk}/run/fits | wc -l; "
        f"mount -o remount,size=50m {disk}; {run} >/dev/null; echo second $?"
    )
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script], capture_output=True, text=True, env=ENV)
    first, kept, second = done.stdout.splitlines()
    assert (first, second) == ("first 1", "second 0") and int(kept) > 0, done.stderr
    assert "No space left" in done.stderr and "Traceback" not in done.stderr
