import re

import pytest

from orchestrator.report.text.design import training_texts
from orchestrator.study.descriptions import describe_built_in, describe_methods
from tests.orchestrator.plans import study_of

OWN = """
from dataclasses import dataclass
from trainables.recipes.contrastive import Contrastive

class Borrowing(Contrastive):
    pass

class Telling(Contrastive):
    @dataclass(frozen=True, kw_only=True)
    class Settings(Contrastive.Settings):
        tuned: str = "/home/secret/tuned.pt"

        def describe(self):
            return ["A twin network of width {width} began from {tuned}, with {braces}."]
"""


def told(**methods):
    methods = study_of(methods=methods).methods
    return "\n".join(training_texts(methods, describe_methods(methods)))


@pytest.mark.parametrize(
    ("method", "said", "unsaid"),
    [
        ({"recipe": "contrastive", "loss": "ce"}, "3D ResNet-18.*200 epochs with Adam, .* 0.0001 .*128", "temperature"),
        ({"recipe": "contrastive", "loss": "supcon", "weight_decay": 0.01}, "AdamW.*0.01.*frozen encoder", "plus"),
        ({"recipe": "contrastive", "lr": {"log": [1e-4, 0.1]}}, r"rate of \[0.0001 to 0.1, on a log", "In some"),
        ({"recipe": "contrastive", "loss": {"choice": ["ce", "simclr"]}}, "In some of the .*SimCLR", "supervised"),
        (
            {"recipe": "curriculum"},
            "inception_resnet_v2.*pretrained.*256 pixels.*last layer.*weighted",
            "random weights",
        ),
        ({"recipe": "curriculum", "patch_epochs": 0, "finetune": "all"}, "All layers were trained on whole", "patch"),
    ],
)
def test_a_recipe_names_the_settings_that_mattered_and_no_others(method, said, unsaid):
    text = told(m=method)
    assert re.search(said, text) and unsaid not in text and "{" not in text


def test_what_all_methods_share_is_said_once():
    text = told(a={"recipe": "contrastive", "loss": "ce"}, b={"recipe": "contrastive"})
    assert text.count("ResNet") == 1 and "\nFor “a”, the loss was the cross-entropy.\n" in text


@pytest.mark.slow
def test_a_users_recipe_has_its_own_words_and_never_a_built_in_ones(tmp_path):
    (file := tmp_path / "own.py").write_text(OWN)
    assert "ResNet" not in (text := told(m={"recipe": f"{file}:Borrowing"})) and "authors' own code" in text
    text = told(m={"recipe": f"{file}:Telling"})
    assert re.fullmatch(r"A twin network of width 64 began from local file \w+, with \{braces\}\.", text)
    assert describe_built_in(study_of(methods={"m": {"recipe": f"{file}:Telling"}}).methods) == {}
