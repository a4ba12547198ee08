import dataclasses
import os
import re
import traceback
from pathlib import Path

import pytest

from tests.trainables.tiny_fits import planted, request_for
from trainables.contract.request import RecipeError
from trainables.recipes import catalogue
from trainables.training.contract_check import check_recipe
from trainables.training.fit import run_fit

ROOT = Path(__file__).parents[3]
SHAPE = (1, 8, 8, 8)
FUNCTION = """
from torch import nn

def net(classes, channels, width=4, dropout: float = 0.1, lr=0.01):
    body = nn.Conv3d(channels, width, 3), nn.ReLU(), nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Dropout(dropout)
    return nn.Sequential(*body, nn.Linear(width, classes))
"""
SUBCLASS = """
import os, torch
from dataclasses import dataclass
from torch import nn
from trainables.contract.recipe import *
from trainables.contract.settings import Settings

class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.rand(1) + 1
    def forward(self, x):
        return {forward}

class Mine(Recipe):
    seen = 0
    def network(self, task):
        return Network(nn.Sequential(nn.Flatten(), nn.Linear(512, 4), Layer()), nn.Linear(4, {outputs}))
    def stages(self, task):
        return {stages}
    def loss(self, batch):
        self.seen += 1
        return {loss}
"""
SOUND = {
    "forward": "x",
    "outputs": "task.classes",
    "stages": "[self.stage(task, loss=self.loss)]",
    "loss": "cross_entropy(batch)",
}


def write(folder, source, name="net"):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(source)
    return f"{folder / 'mine.py'}:{name}"


def test_a_functions_arguments_become_settings(tmp_path):
    recipe = write(tmp_path, FUNCTION)
    fields = {field.name: field for field in dataclasses.fields(catalogue.settings_type(recipe))}
    assert [(fields[n].type, fields[n].default) for n in ("width", "dropout", "lr")] == [
        (int, 4),
        (float, 0.1),
        (float, 0.01),
    ]
    assert fields["lr"].metadata == {"gt": 0} and "classes" not in fields
    pixels, labels, _ = planted(20, SHAPE)
    result = run_fit(request_for(recipe, {"width": 5, "epochs": 2}, labels, keep_model=True), pixels)
    assert result.embeddings.shape == (8, 5) and result.gradcam.shape == (8, 6, 6, 6)


def test_the_version_follows_the_content_and_an_edit_is_loaded(tmp_path):
    recipe, file = write(tmp_path, FUNCTION), tmp_path / "mine.py"
    version, stamp = catalogue.recipe_version(recipe), file.stat().st_mtime_ns
    assert catalogue.recipe_version(write(tmp_path / "elsewhere", FUNCTION)) == version
    assert catalogue.settings_type(recipe)().width == 4
    write(tmp_path, FUNCTION.replace("width=4", "width=6"))
    os.utime(file, ns=(stamp, stamp))
    assert catalogue.recipe_version(recipe) != version
    assert catalogue.settings_type(recipe)().width == 6


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\nimport absent_module", r'(?s)mine.py", line 2.*absent_module'),
        ("def net(:", "SyntaxError"),
        ("def other(): ...", "defines no net; it defines other"),
        ("net = 3", "must be a Recipe subclass"),
        ("def net(classes, width): ...", "needs a default for width"),
        ("def net(act=print): ...", "default of act"),
        ("from trainables.contract.recipe import Recipe\nclass net(Recipe): ...", "must define network"),
        (
            "from nestfold import Recipe\nclass net(Recipe):\n class Settings(Recipe.Settings): w: int = 1",
            "@dataclass",
        ),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, source, message):
    with pytest.raises(RecipeError, match=message):
        catalogue.settings_type(write(tmp_path, source))


def test_an_error_in_training_keeps_the_users_traceback(tmp_path):
    recipe = write(tmp_path, SUBCLASS.format(**SOUND | {"loss": "1 / 0"}), "Mine")
    pixels, labels, _ = planted(20, SHAPE)
    with pytest.raises(ZeroDivisionError) as caught:
        run_fit(request_for(recipe, {}, labels), pixels)
    assert traceback.extract_tb(caught.tb)[-1].line == "return 1 / 0"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"outputs": "7"}, "one logit a class"),
        ({"loss": "batch.logits"}, "scalar"),
        ({"loss": "1 / 0"}, "return 1 / 0"),
        ({"loss": "batch.features.square().mean()"}, "no stage trains"),
        ({"loss": "cross_entropy(batch) + int.from_bytes(os.urandom(3)) / 2**24 * batch.logits.std()"}, "two runs"),
        ({"forward": "x - x.mean(0)"}, "alone"),
        ({"stages": "[]"}, "a stage with epochs"),
        ({"loss": "cross_entropy(batch) * self.seen"}, "resumed"),
        ({"stages": "[self.stage(task), self.stage(task)]"}, "different name"),
        ({"stages": "[self.stage(task, independent_of=('lr',)), LinearProbe()]"}, "independent_of 'lr'"),
    ],
)
def test_the_contract_check_finds_each_fault(tmp_path, fault, message):
    with pytest.raises(RecipeError, match=message):
        check_recipe(write(tmp_path, SUBCLASS.format(**SOUND | fault), "Mine"), SHAPE)


def test_the_contract_check_finds_state_that_is_not_saved(tmp_path):
    with pytest.raises(RecipeError, match="saved weights"):
        check_recipe(write(tmp_path, SUBCLASS.format(**SOUND | {"forward": "x * self.gain"}), "Mine"), SHAPE)


@pytest.mark.parametrize(
    ("recipe", "shape", "chosen"),
    [
        ("contrastive", SHAPE, {"depth": 10, "width": 2, "loss": "simclr"}),
        (
            "curriculum",
            (3, 32, 32),
            {"model": "test_resnet", "pretrained": False, "patch_size": 16, "patches_per_image": 1},
        ),
        (f"{ROOT}/examples/my_recipe.py:Focal", SHAPE, {}),
        (f"{ROOT}/examples/my_recipe.py:Focal", (3, 16, 16), {}),
    ],
)
def test_built_in_and_example_recipes_keep_the_contract(recipe, shape, chosen):
    assert len(check_recipe(recipe, shape, settings=chosen)) == 7


def test_the_manuals_recipes_keep_the_contract(tmp_path):
    blocks = re.findall(
        r"```python\n# (\w+\.py):(\w+)\n(.*?)```", (ROOT / "docs/own-recipes.md").read_text(), re.DOTALL
    )
    assert len(blocks) == 2
    for _, name, source in blocks:
        assert len(check_recipe(write(tmp_path, source, name), SHAPE)) == 7
