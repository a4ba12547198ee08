from pathlib import Path

import pytest

from data_prep.errors import InputError
from orchestrator.study.ranges import Range
from orchestrator.study.reading import build_study, load_study

CLEAN = """\
data:
  manifest: cohort.csv
  positive: anomaly
folds: {outer: 5, inner: shared}
label_fractions: [1, 0.6]
methods:
  first: &first
    recipe: contrastive
    lr: 1e-4
    batch_size: {choice: [32, 64]}
  second:
    <<: *first
    augment: no
    lr: {log: [1e-5, 1e-2]}
"""


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.yaml").write_bytes(text.encode(encoding))
    return load_study(tmp_path / "study.yaml")


def test_values_defaults_and_paths(tmp_path):
    study = load(tmp_path, CLEAN)
    first, second = study.methods.values()
    assert first.settings["lr"] == 0.0001
    assert second.ranges == {"batch_size": Range("choice", (32, 64)), "lr": Range("log", (0.00001, 0.01))}
    assert second.settings["augment"] is False
    assert (first.settings["epochs"], first.settings["temperature"]) == (200, 0.1)
    assert (study.baseline, study.label_fractions) == ("first", [0.6, 1.0])
    assert study.data.manifest == tmp_path / "cohort.csv"
    assert build_study(study.model_dump(mode="json"), "/elsewhere") == study


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files_read_the_same(tmp_path, encoding):
    assert load(tmp_path, CLEAN.replace("\n", "\r\n"), encoding) == load(tmp_path, CLEAN)


@pytest.mark.parametrize("written", ["007", "1.10", "true", "no", "2024-01-02", "1e3"])
def test_ids_and_classes_stay_as_typed(tmp_path, written):
    study = load(tmp_path, CLEAN.replace("anomaly", f"{written}\n  exclude: [{written}]").replace("second", written))
    assert (study.data.positive, study.data.exclude, list(study.methods)[1]) == (written, [written], written)


def test_a_split_may_be_written_as_a_ratio(tmp_path):
    assert load(tmp_path, CLEAN.replace("{outer: 5, inner: shared}", "\n  split: 7:1:2")).folds.split == (7, 1, 2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("label_fractions", "label_fraction", r"line 5: .*did you mean 'label_fractions'"),
        ("positive", "postive", r"line 3: .*did you mean 'positive'"),
        ("positive: anomaly", "regions: {left: {mn: [1, 2, 3]}}", r"line 3: .*did you mean 'min'"),
        ("batch_size", "batchsize", r"line 10: methods.first.batchsize: .*did you mean 'batch_size'"),
        ("lr: 1e-4", "lr: 1e-4\n    lr: 1e-3", r"line 10: 'lr' is repeated \(first on line 9\)"),
        ("lr: 1e-4", "lr: 0,001", r"line 9: .*number.*'0,001'"),
        ("lr: 1e-4", "lr: -1", r"line 9: .*greater than 0"),
        ("lr: 1e-4", "lr: .inf", r"line 9: .*finite"),
        ("lr: 1e-4", "epochs: true", r"line 9: .*expected a number"),
        ("lr: 1e-4", "lr: [1e-4, 1e-3]", r"line 9: .*\{choice: "),
        ("[1e-5, 1e-2]", "[1e-2, 1e-5]", r"line 14: .*lower first"),
        ("[1e-5, 1e-2]", "[0, 1]", r"line 14: .*above 0"),
        ("{log:", "{lgo:", r"line 14: .*did you mean 'log'"),
        ("{choice: [32, 64]}", "{choice: [32, 0]}", r"line 10: .*found 0"),
        ("lr: 1e-4", "depth: {int: [10, 18]}", r"line 9: .*choice"),
        ("contrastive", "contrastiv", r"line 8: .*unknown recipe"),
        ("contrastive", "absent.py:Mine", r"line 8: .*no recipe file"),
        ("inner: shared", "inner: 1", r"line 4: .*`shared` or a number"),
        ("inner: shared", "split: [7, 1, 2]", r"line 4: .*replaces `outer`"),
        ("[1, 0.6]", "[60, 100]", r"line 5: .*less than or equal to 1"),
        ("label_fractions: [1, 0.6]", "baseline: frist", r"line 5: .*did you mean 'first'"),
        ("  manifest: cohort.csv\n", "", r"data.manifest: is required"),
        ("  positive", "\tpositive", r"line 3: not valid YAML"),
    ],
)
def test_a_mistake_gets_its_line_and_its_mend(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, CLEAN.replace(old, new, 1))


@pytest.mark.parametrize(
    "text",
    [
        "# padding\n" * 100_000,
        pytest.param("a: " + "[" * 5000 + "]" * 5000, marks=pytest.mark.slow),
        "a: &a [*a]",
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 20}]\n" for n in range(8)),
    ],
    ids=["huge", "deep", "endless", "exploding"],
)
def test_a_file_past_the_limits_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="limit"):
        load(tmp_path, text)


@pytest.mark.parametrize("example", sorted((Path(__file__).parents[3] / "examples").glob("*.yaml")), ids=str)
def test_examples_are_valid(example):
    assert load_study(example).methods
