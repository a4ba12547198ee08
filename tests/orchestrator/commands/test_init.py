import itertools
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from PIL import Image

from data_prep.cohort.prepare import prepare
from data_prep.errors import InputError
from data_prep.manifest.samples import read_manifest
from data_prep.manifest.table import read_table, write_table
from data_prep.survey import measures
from orchestrator.commands.init import start_study
from orchestrator.search.study_plan import StudyPlan
from orchestrator.sizing import rehearsal
from orchestrator.sizing.paces import LinearPace, NetworkPace, Stopwatch
from orchestrator.study.reading import load_study
from tests.data_prep.making import save_nifti, voxels

PATIENTS = 12
EXAMPLES = Path(__file__).parents[3] / "examples"
REAL_PACE = Stopwatch.pace


@pytest.fixture(autouse=True)
def offline_at_a_set_pace(monkeypatch, tmp_path):
    """A network takes 10 ms a sample and epoch."""

    def pace(watch, method, search):
        if epochs := method.settings.get("epochs"):
            return NetworkPace(0, 0.01 * epochs, 0, 0, 0)
        return LinearPace(0.001, [], 0)

    monkeypatch.setattr(Stopwatch, "pace", pace)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for name in ("HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.setattr(constants, name, str(tmp_path / "hub"))


def started(folder, rows, **options):
    """What init says, and its study, which must be good to plan and to prepare as it is."""
    if rows:
        write_table(folder / "cohort.csv", [{"patient": n, "label": "ab"[n % 2]} | row for n, row in enumerate(rows)])
    said = start_study(folder / ("cohort.csv" if rows else "bids"), folder / "out/study.yaml", **options)
    return said, load_study(folder / "out/study.yaml")


def cohort_of(study, folder):
    StudyPlan.of(study)
    return prepare(read_manifest(study.data), study.data, folder / "prepared", workers=1)


def nodules(folder):
    """Balls of 20 mm and 40 HU in lung, off centre. The fourth scan has thick slices."""
    rows = []
    for number in range(PATIENTS):
        spacing = (1, 1, 5 if number == 3 else 2)
        x, y, z = np.ogrid[-20 : 40 : spacing[0], -30 : 30 : spacing[1], -30 : 30 : spacing[2]]
        ball = x**2 + y**2 + z**2 < 100
        noise = np.random.default_rng(number).integers(-20, 20, ball.shape)
        for name, array in (("ct", np.where(ball, 40, -850) + noise), ("seg", ball)):
            save_nifti(folder / f"{name}{number}.nii", array.astype(np.int16), np.diag([*spacing, 1]))
        rows.append({"CT file": f"ct{number}.nii", "Segmentation": f"seg{number}.nii"})
    return rows


def test_ct_with_masks_gets_a_crop_a_window_and_true_spacing_each_with_a_reason(tmp_path):
    said, study = started(tmp_path, nodules(tmp_path))
    data = study.data
    assert (data.crop, data.spacing, data.intensity[0].bounds) == ("mask", (1, 1, 2), (-900, 400))
    assert data.columns == {"path": "CT file", "mask": "Segmentation"}
    cohort = cohort_of(study, tmp_path)
    share_of_ball = (650 * cohort.pixels[0].astype(float) - 250 + 850) / 890
    assert 2 * share_of_ball.sum() == pytest.approx(4 / 3 * np.pi * 10**3, rel=0.05)
    lines = {line.split(":")[0].strip(): line for line in (tmp_path / "out/study.yaml").read_text().splitlines()[::-1]}
    assert all("# " in lines[key] for key in ("crop", "size", "spacing", "intensity"))
    assert said.findings[2:] == ["  row 5, ct3.nii: its spacing is 1 x 1 x 5 mm, and the median is 1 x 1 x 2"]
    assert "# Outlier in row 5" in lines


def test_labels_and_the_order_of_rows_change_no_setting_and_few_pixels_are_read(tmp_path, monkeypatch):
    read = []
    monkeypatch.setattr(measures, "MOST_SCANS", 4)
    monkeypatch.setattr(
        measures, "read_volume", lambda file, real=measures.read_volume, **_: read.append(file) or real(file)
    )
    rows, found = nodules(tmp_path), []
    for own in (rows, [row | {"label": "xyz"[n % 3]} for n, row in enumerate(rows[::-1])]):
        found.append(started(tmp_path, own)[1].data.preprocessing("volume"))
        (tmp_path / "out/study.yaml").unlink()
    assert found[0] == found[1]
    assert len(read) == 8 and read[:4] == read[4:]


def test_a_row_without_a_mask_means_no_crop_and_bad_files_are_named(tmp_path):
    rows = nodules(tmp_path)
    rows[0]["Segmentation"] = ""
    (tmp_path / "ct1.nii").write_text("damaged")
    (tmp_path / "ct2.nii").unlink()
    said, study = started(tmp_path, rows)
    assert (study.data.crop, study.data.size) == (None, (60, 60, 32))
    assert "ct1.nii: it cannot be read" in said.findings[2] and "ct2.nii: it does not exist" in said.findings[3]


def test_columns_of_scans_become_channels_with_a_rule_each(tmp_path):
    rows = [{"ct": row["CT file"], "pet": f"pet{n}.nii"} for n, row in enumerate(nodules(tmp_path))]
    for number in range(PATIENTS):
        save_nifti(tmp_path / f"pet{number}.nii", voxels(number, (15, 15, 15)), np.diag([4, 4, 4, 1]))
    _, study = started(tmp_path, rows)
    assert study.data.channels == ["ct", "pet"]
    assert [rule.name for rule in study.data.intensity] == ["window", "robust"]


def test_deep_pictures_get_one_window_and_a_size_of_their_shape(tmp_path):
    for number in range(PATIENTS):
        values = np.random.default_rng(number).integers(0, 1000, (100, 200), np.uint16)
        values[0, 0] = 65535
        Image.fromarray(values).save(tmp_path / f"{number}.png")
    _, study = started(tmp_path, [{"path": f"{number}.png"} for number in range(PATIENTS)])
    assert study.data.size == (96, 192)
    assert cohort_of(study, tmp_path).pixels[:, :, 10:-10].mean() == pytest.approx(127, abs=5)


def test_users_text_stays_text_in_the_study_file(tmp_path):
    rows = [{"path": f"{n}.nii", "label": "no" if n > 4 else 'a: "b" #1'} for n in range(PATIENTS)]
    for number in range(PATIENTS):
        save_nifti(tmp_path / f"{number}.nii", voxels(number))
    assert started(tmp_path, rows)[1].data.positive == 'a: "b" #1'


def with_columns(folder, **columns):
    for number in range(PATIENTS):
        save_nifti(folder / f"{number}.nii", voxels(number))
    own = [{name: values[n % len(values)] for name, values in columns.items()} for n in range(PATIENTS)]
    return [{"path": f"{n}.nii"} | cells for n, cells in enumerate(own)]


def columns_of(study):
    return {name: one.settings["columns"] for name, one in study.methods.items() if one.settings.get("columns")}


def test_only_age_and_sex_enter_a_model_unasked(tmp_path):
    own = {"Age (years)": [40, 51, 62], "Sex": "mff", "age_at_death": [70, 81, 92], "stage": "123", "ward": "a"}
    said, study = started(tmp_path, with_columns(tmp_path, **own))
    assert columns_of(study) == {name: ["Age (years)", "Sex"] for name in ("clinical", "frozen")}
    assert study.ensembles == {"ensemble": ["clinical", "frozen", "network"]} and study.baseline == "clinical"
    comments = (tmp_path / "out/study.yaml").read_text().replace("\n    #", "")
    assert "also has: age_at_death, stage\n" in comments
    assert any("known before the diagnosis" in line for line in said.to_do)
    StudyPlan.of(study)


def test_one_edit_brings_a_column_into_every_method_that_takes_it(tmp_path):
    _, study = started(tmp_path, with_columns(tmp_path, diameter_mm=[4.5, 6, 9]))
    assert study.ensembles == {"ensemble": ["frozen", "network"]} and not columns_of(study)
    file = tmp_path / "out/study.yaml"
    file.write_text(file.read_text().replace("&columns []", "&columns [diameter_mm]"))
    edited = load_study(file)
    assert columns_of(edited) == {"clinical": ["diameter_mm"], "frozen": ["diameter_mm"]}
    assert edited.ensembles == {"ensemble": ["clinical", "frozen", "network"]}


def test_named_columns_take_the_place_of_age_and_an_unreadable_age_waits(tmp_path):
    rows = with_columns(tmp_path, age=[40, 51, 62, ">89", "n/a", "old"], size=[4.5, 6, 9])
    assert columns_of(started(tmp_path, rows, columns=["Size", "*ize"])[1])["clinical"] == ["size"]
    (tmp_path / "out/study.yaml").unlink()
    said, study = started(tmp_path, rows)
    assert not columns_of(study) and any("'old' in row 7" in line for line in said.to_do)


def test_more_minutes_buy_training_and_an_impossible_time_is_called_so(tmp_path):
    rows, found = with_columns(tmp_path), []
    for minutes in (0.1, 1, 1000):
        said, study = started(tmp_path, rows, minutes=minutes)
        found.append((study.methods["network"].settings["epochs"], study.folds.repeats, said.plan[-1]))
        (tmp_path / "out/study.yaml").unlink()
    (least, _, refusal), (middle, _, offer), (most, repeats, enough) = found
    assert least < middle <= most and repeats > 1
    assert "cannot be done in 0.1 minutes" in refusal and "would add" in offer and "More time is unlikely" in enough
    assert list(study.methods) == ["frozen", "network", "ensemble"]


@pytest.mark.slow
def test_with_no_internet_real_steps_are_timed_and_the_weights_to_copy_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(Stopwatch, "pace", REAL_PACE)
    said, study = started(tmp_path, with_columns(tmp_path, age=[40, 51, 62]), minutes=0.1)
    model = study.methods["frozen"].settings["model"]
    assert f"timm/{model}/resolve" in said.to_do[-1] and str(tmp_path / "hub") in said.to_do[-1]
    assert said.plan[0].startswith("`run` should take about ")


@pytest.mark.parametrize(("cells", "tested"), [(["train", "train", "val", "val", "test", "test"], 1), ("aabbcc", 3)])
def test_a_fold_column_gives_a_split_or_folds(tmp_path, cells, tested):
    _, study = started(tmp_path, with_columns(tmp_path, fold=cells))
    assert len(StudyPlan.of(study).folds[0].outer_folds) == tested


def test_folds_are_counted_as_a_run_counts_them(tmp_path):
    _, study = started(tmp_path, with_columns(tmp_path, fold=["1", "1.0", "2", "02"]))
    assert StudyPlan.of(study).folds[0].names == ["1", "2"]


@pytest.mark.parametrize("cells", [["train", "Train", "test", "test"], ["train", "val", "test", "external"], ["train"]])
def test_a_split_that_lacks_a_part_never_becomes_folds_that_train_on_its_test_rows(tmp_path, cells):
    said, study = started(tmp_path, with_columns(tmp_path, fold=cells))
    assert any("use all three" in line for line in said.to_do)
    with pytest.raises(InputError, match="must hold train, val and test"):
        StudyPlan.of(study)


def test_a_split_under_another_header_is_pointed_out_and_equal_classes_have_no_rarer_one(tmp_path):
    said, _ = started(tmp_path, with_columns(tmp_path, subset=["train", "train", "test"]))
    assert "two equal classes" in said.to_do[0] and "keep the split in 'subset'" in said.to_do[1]


def test_on_a_single_split_more_minutes_buy_networks_to_average_before_a_search_or_repeats(tmp_path, monkeypatch):
    monkeypatch.setattr(rehearsal, "offered_cpus", lambda _: 1)
    found = []
    for cells, minutes in [(["train", "val", "test"], 2), (["train", "val", "test"], 1000), ("aabbcc", 1000)]:
        _, study = started(tmp_path, with_columns(tmp_path, fold=cells), minutes=minutes)
        network = study.methods["network"]
        found.append((network.settings["ensemble"], bool(network.ranges), study.folds.repeats))
        (tmp_path / "out/study.yaml").unlink()
    assert found == [(3, False, 1), (8, True, 3), (1, True, 3)]


def test_a_manifest_that_needs_mending_still_gets_a_study(tmp_path):
    rows = [{"file": "absent.nii", "fold": "a" * (n % 2)} for n in range(3)]
    said, study = started(tmp_path, rows)
    assert said.findings == ["No scan could be read."] and "network" in study.methods


def test_preparation_counts_towards_the_time_even_before_the_manifest_is_written(bids, tmp_path, monkeypatch):
    monkeypatch.setattr(rehearsal.time, "thread_time", itertools.count(step=600).__next__)
    monkeypatch.setattr(rehearsal, "offered_cpus", lambda _: 2)
    assert started(tmp_path, None, label="group")[0].plan[0] == "`run` should take about 60 min on 2 cores."


@pytest.mark.parametrize("example", ["sinus_paper", "endoscopy_paper"])
def test_paper_gives_the_examples_protocol_with_a_refit(tmp_path, example):
    rows = with_columns(tmp_path, age=[40, 51, 62])
    if example == "endoscopy_paper":
        Image.new("RGB", (40, 30)).save(tmp_path / "0.png")
        rows = [row | {"path": "0.png"} for row in rows]
    study, paper = started(tmp_path, rows, paper=True)[1], load_study(EXAMPLES / f"{example}.yaml")

    def protocol(of):
        untagged = [
            one.written() | {"model": one.settings.get("model", "").split(".")[0]} for one in of.methods.values()
        ]
        samples = of.data.size, of.data.stretch, of.data.intensity, of.data.spacing
        return untagged, samples, of.folds.model_dump(exclude="refit"), of.label_fractions, of.equal_steps, of.baseline

    assert protocol(study) == protocol(paper) and study.folds.refit is True


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"paper": True, "minutes": 5}, "cannot go with --minutes"),
        ({"minutes": float("nan")}, "above 0"),
        ({"columns": ["Label"]}, "'label', which holds labels"),
        ({"columns": ["weight"]}, "--columns names 'weight', but"),
    ],
)
def test_options_that_cannot_be_met_are_refused_and_nothing_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        started(tmp_path, with_columns(tmp_path), **options)
    assert not (tmp_path / "out").exists()


@pytest.fixture
def bids(tmp_path):
    root = tmp_path / "bids"
    for number in range(PATIENTS):
        for session in (1, 2)[: 1 + (number == 0)]:
            visit = root / f"sub-{number:02}/ses-{session}"
            for seed, name in enumerate(
                ["anat/_T2w", "anat/_T1w", "func/_task-x_bold", "anat/_FLAIR"][: 3 + number % 2]
            ):
                file = name.replace("/", f"/sub-{number:02}_ses-{session}") + ".nii.gz"
                save_nifti(visit / file, voxels(100 * number + 10 * session + seed))
    for other in ("derivatives/tool", "sourcedata"):
        save_nifti(root / other / "sub-01/anat/sub-01_PDw.nii.gz", voxels())
    groups = ["ill" if number % 2 else "well" for number in range(PATIENTS - 1)] + ["n/a"]
    rows = "".join(f"sub-{number:02}\t{40 + number}\t{group}\n" for number, group in enumerate(groups))
    (root / "participants.tsv").write_text(f"participant_id\tage\tgroup\n{rows}")
    (root / "sub-00/sub-00_sessions.tsv").write_text("session_id\tage\nses-1\tn/a\nses-2\t42\n")
    return root


def test_bids_gives_a_row_for_each_session_with_its_sequences_as_channels(bids, tmp_path):
    said, study = started(tmp_path, None, label="Group")
    assert study.data.channels == ["T1w", "T2w"]
    cohort = cohort_of(study, tmp_path)
    assert cohort.classes == ["ill", "well"] and cohort.pixels.shape[:2] == (PATIENTS, 2)
    assert cohort.samples[["sample", "patient", "age"]][:2].to_numpy().tolist() == [
        ["sub-00_ses-1", "sub-00", "40"],
        ["sub-00_ses-2", "sub-00", "42"],
    ]
    assert "group" not in cohort.samples
    assert "FLAIR (in 6 of 13)" in said.findings[-2] and said.findings[-1] == "1 left out with no group: sub-11_ses-1"


def test_bids_sequences_can_be_chosen(bids, tmp_path):
    started(tmp_path, None, label="group", channels=["T2w"])
    assert read_table(tmp_path / "out/manifest.csv")["path"].str.endswith("_T2w.nii.gz").all()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("", {}, r"columns are \['age', 'group'\]. Name the class's with --label"),
        ("", {"label": "diagnosis"}, "has no column 'diagnosis'"),
        ("", {"label": "group", "channels": ["PDw"]}, r"are \['FLAIR', 'T1w', 'T2w'\]"),
        ("sourcedata", {}, "no participants.tsv"),
        ("sub-00", {}, "part of a BIDS data set"),
    ],
)
def test_bids_subjects_never_become_classes_and_a_refusal_writes_nothing(bids, tmp_path, source, options, message):
    with pytest.raises(InputError, match=message):
        start_study(bids / source, tmp_path / "out/study.yaml", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["study.yaml", "manifest.csv"])
def test_nothing_of_the_users_is_replaced_even_through_a_link(bids, tmp_path, name):
    (tmp_path / name).symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match=name):
        start_study(bids, tmp_path / "study.yaml", label="group")
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["bids", name]
