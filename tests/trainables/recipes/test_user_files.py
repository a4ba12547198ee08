import dataclasses
import os
import traceback

import pytest

from tests.trainables.own_recipes import FUNCTION, SHAPE, SOUND, SUBCLASS, write
from tests.trainables.tiny_fits import planted, request_for
from trainables.contract.request import RecipeError
from trainables.recipes import catalogue
from trainables.training.fit import run_fit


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


def test_a_network_that_looks_at_the_rest_of_its_batch_is_never_tested(tmp_path):
    source = FUNCTION.replace("nn.ReLU()", "nn.BatchNorm3d(width, track_running_stats=False)")
    pixels, labels, _ = planted(20, SHAPE)
    with pytest.raises(RecipeError, match="differently alone"):
        run_fit(request_for(write(tmp_path, source), {"epochs": 1}, labels, keep_model=True), pixels)


def test_an_error_in_training_keeps_the_users_traceback(tmp_path):
    recipe = write(tmp_path, SUBCLASS.format(**SOUND | {"loss": "1 / 0"}), "Mine")
    pixels, labels, _ = planted(20, SHAPE)
    with pytest.raises(ZeroDivisionError) as caught:
        run_fit(request_for(recipe, {}, labels), pixels)
    assert traceback.extract_tb(caught.tb)[-1].line == "return 1 / 0"
