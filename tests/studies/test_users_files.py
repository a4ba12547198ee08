"""No command changes a byte of a user's. For a longer search, set NESTFOLD_TRIALS to the trials for each command."""

import os
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from data_prep.errors import InputError
from data_prep.owned_folder import OwnedFolder
from orchestrator.commands import demo, join
from tests.cohorts import write_volumes
from tests.in_process import command, contents, small_cohort, small_study, without_ray_or_figures

TRIALS = int(os.environ.get("NESTFOLD_TRIALS", "4"))
FORMAT_1 = Path(__file__).parents[1] / "formats/1"
# Of the folder with all the inputs, and of the folder to write.
COMMANDS = {
    "prepare": lambda home, out: ["prepare", home / "study.yaml", "--out", out],
    "export": lambda home, out: ["prepare", home / "study.yaml", "--out", home / "other run", "--export", out],
    "run": lambda home, out: ["run", home / "study.yaml", "--out", out],
    "join": lambda home, out: ["join", home / "study.yaml", "--out", out],
    "report": lambda home, out: ["report", out],
    "score": lambda home, out: ["score", home / "run/predictions.csv", "--positive=ill", "--out", out],
    "compare": lambda home, out: ["compare", home / "run", home / "run", "--out", out],
    "finalize": lambda home, out: ["finalize", home / "run", "--outer", 0, "--out", out],
    "predict": lambda home, out: ["predict", FORMAT_1 / "model", home / "new/manifest.csv", "--gradcam", "--out", out],
    "init": lambda home, out: ["init", home / "classes", "--paper", "--out", out / "study.yaml"],
    "demo": lambda home, out: ["demo", "endoscopy", "--out", out],
}
BESIDE = ["notes.txt", "snapshots/mine", "fits/mine.npz", "tables/mine.csv", "gradcam/mine.png", "prepared/.partial/a"]
LOCKS = [".nestfold/lock", "prepared/.lock"]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The inputs, and what each command writes into an empty folder."""
    home = small_cohort(tmp_path_factory.mktemp("world") / "home")
    write_volumes(home / "new", patients=4, seed=1)
    for number, scan in enumerate(sorted(home.glob("new/*.nii"))):
        (home / "classes" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(scan, home / "classes" / "ab"[number % 2])
    with without_ray_or_figures() as patch:
        # The job that becomes the head starts Ray, and then `nestfold run`.
        patch.setattr(join.Job, "_run_as_head", lambda job, *_: 0 * len(command(*job._run_command[4:])))
        patch.setitem(demo.DEMOS, "endoscopy", replace(demo.DEMOS["endoscopy"], patients=3))
        patch.setattr(demo, "run_study", lambda *_, **__: None)
        patch.setattr("nestfold.display.print_report", lambda report: None)
        command("run", small_study(home), "--out", home / "run")
        yield home


@pytest.fixture(scope="module", params=COMMANDS)
def verb(request, world):
    done = world.parent / request.param
    if request.param in ("report", "run", "join"):
        shutil.copytree(world / "run", done)
    else:
        command(*COMMANDS[request.param](world, done))
    return request.param


def plant(file, how, elsewhere):
    """A file of the user's at this path, or in place of its folder; or a link there to one."""
    if os.path.lexists(file) and (file.is_symlink() or not file.is_file()):
        return
    if any(os.path.lexists(parent) and not parent.is_dir() for parent in file.parents):
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    elsewhere.parent.mkdir(exist_ok=True)
    elsewhere.write_text(f"the user's {elsewhere.name}")
    if how == "file":
        elsewhere.rename(file)
    elif how == "hard link":
        file.hardlink_to(elsewhere)
    else:
        file.symlink_to(elsewhere if how == "link" else elsewhere.with_suffix(".absent"))


@pytest.mark.parametrize("trial", range(TRIALS))
def test_no_byte_of_the_users_changes(world, verb, trial, tmp_path):
    draw, done = random.Random(f"{verb} {trial}"), world.parent / verb
    home, out = shutil.copytree(world, tmp_path / "home"), tmp_path / "out"
    # Whether the folder is new, the inputs' own, or holds what this command or the first release wrote.
    start = ("new", "inputs", "again", "format 1")[trial % 4]
    if start == "inputs":
        out = draw.choice([home, home / "new"])
    elif start != "new" or verb == "report":
        shutil.copytree(FORMAT_1 / "run" if start == "format 1" else done, out)
    ours = {f"out/{name}" for name in contents(out)} if out.name == "out" and out.exists() else set()
    if draw.random() < 0.3:
        small_study(home, seed=1)

    names = sorted(name for name in contents(done) if ".nestfold/" not in name and "fits/" not in name)
    wanted = [*names, *sorted({str(Path(name).parent) for name in names} - {"."}), *LOCKS]
    for number, name in enumerate(
        draw.sample(wanted, draw.choice([0, 1, 1, 2])) + draw.sample(BESIDE, draw.randrange(3))
    ):
        plant(
            out / name, draw.choice(["file", "hard link", "link", "dangling link"]), tmp_path / "private" / str(number)
        )
        ours.discard(f"out/{name}")
    if draw.random() < 0.5 and out.is_dir():
        (tmp_path / "link").symlink_to(out)
        out = tmp_path / "link"

    before = contents(tmp_path)
    try:
        command(*COMMANDS[verb](home, out))
        refusal = ""
    except InputError as error:
        refusal = str(error)
    after = contents(tmp_path)

    working = ("home/run/", "home/other run/", "home/.nestfold-cache/")
    for name in [name for name in before if name not in ours and not name.startswith(working)]:
        if after.get(name) != before[name]:
            # Put over one of a run's own records, it passes for damage, and is renamed.
            [renamed] = (tmp_path / name).parent.glob(f"{Path(name).stem}.changed-*")
            assert renamed.read_bytes() == before[name] and (start in ("again", "format 1") or verb == "report")
    if refusal:
        changed = {name for name in {*before, *after} if before.get(name) != after.get(name)}
        assert not {name for name in changed if "/.nestfold/written/" not in name}, refusal
    assert not list(tmp_path.glob("private/*.absent"))


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
def test_an_export_where_the_cohort_lies_is_refused(tmp_path, suffix):
    command("prepare", small_study(small_cohort(tmp_path)), "--out", tmp_path / "run", "--export", tmp_path / "scans")
    manifest = tmp_path / "manifest.csv"
    if suffix == ".nii.gz":  # the cohort is now an earlier export, so those files are nestfold's own
        manifest.write_text(manifest.read_text().replace("s0_", "scans/s0_").replace(".nii", suffix))
    before = contents(tmp_path)
    (tmp_path / "link").symlink_to(tmp_path / ("scans" if suffix == ".nii.gz" else "."))
    with pytest.raises(InputError, match="holds the cohort's own scans"):
        command("prepare", tmp_path / "study.yaml", "--out", tmp_path / "run", "--export", tmp_path / "link")
    (tmp_path / "link").unlink()
    assert contents(tmp_path) == before


def test_a_second_export_replaces_the_first_and_drops_excluded_samples(tmp_path):
    for exclude in ([], ["011"]):
        study = small_study(small_cohort(tmp_path), data={"exclude": exclude})
        command("prepare", study, "--out", tmp_path / "run", "--export", tmp_path / "seen")
    assert len(list((tmp_path / "seen").iterdir())) == 22


@pytest.mark.parametrize("name", ["predictions.csv", "run.json", "report.html", "prepared/pixels.npy", "audit.csv"])
def test_the_guard_holds_after_a_refused_prepare(tmp_path, name):
    study, scan = small_study(small_cohort(tmp_path)), tmp_path / "s0_000l.nii"
    whole = scan.read_bytes()
    scan.write_bytes(b"")
    with pytest.raises(InputError, match="cannot be used"):
        command("prepare", study, "--out", tmp_path / "run")
    scan.write_bytes(whole)
    (tmp_path / "run" / name).write_text("mine")
    with pytest.raises(InputError, match=Path(name).name):
        command("prepare", study, "--out", tmp_path / "run")
    assert (tmp_path / "run" / name).read_text() == "mine"


def test_a_command_killed_at_any_write_leaves_a_folder_that_the_next_one_finishes(world, tmp_path, monkeypatch):
    study, make_way = small_study(shutil.copytree(world, tmp_path / "home"), seed=1), OwnedFolder._make_way
    run, released = study.parent / "run", (world / "run/predictions.csv").read_bytes()
    for allowed in range(100):
        left = iter(range(allowed))

        def killed(*arguments, left=left, **options):
            make_way(*arguments, **options)
            next(left)

        monkeypatch.setattr(OwnedFolder, "_make_way", killed)
        try:
            command("prepare", study, "--out", run)
            break
        except (StopIteration, RuntimeError):
            assert released in [file.read_bytes() for file in run.rglob("predictions.csv")]
    assert 5 < allowed < 99 and not list(run.rglob("*.changed-*"))
    assert (run / "history/1/predictions.csv").read_bytes() == released


def test_what_shows_or_names_patients_is_private_whatever_the_umask(world, tmp_path):
    (tmp_path / "made by the user").mkdir(0o755)
    umask = os.umask(0)
    try:
        for out in (tmp_path / "new", tmp_path / "made by the user"):
            command("prepare", world / "study.yaml", "--out", out, "--export", out / "seen")
    finally:
        os.umask(umask)
    entries = [tmp_path / "new", *(tmp_path / "made by the user").iterdir(), *world.glob(".nestfold-cache/*")]
    assert [entry for entry in entries if entry.stat().st_mode & 0o077] == []
    assert (tmp_path / "new/.gitignore").read_text() == (out / ".gitignore").read_text() == "*\n"
