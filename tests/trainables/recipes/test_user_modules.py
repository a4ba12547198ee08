import importlib.metadata
import sys

import pytest

from trainables.contract.references import RecipeReference
from trainables.contract.request import RecipeError
from trainables.recipes import catalogue
from trainables.recipes.user_modules import code_of, library_stamps


def recipe_in(folder, main, **modules):
    """The default of its setting `width` is the name WIDTH."""
    for name, source in {"mine": f"{main}\ndef net(width=WIDTH): ...", **modules}.items():
        (file := folder / f"{name.replace('_S_', '/')}.py").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source)
    return RecipeReference("net", folder / "mine.py")


def width(recipe):
    return catalogue.settings_type(recipe)().width


@pytest.mark.parametrize(
    ("main", "modules"),
    [
        ("from helper import WIDTH", {"helper": "WIDTH = 5"}),
        ("from .helper import *", {"helper": "WIDTH = 5"}),
        (
            "import helper as h; WIDTH = h.get()",
            {"helper": "def get():\n import deep\n return deep.W", "deep": "W = 5"},
        ),
        ("import lab.a; WIDTH = lab.a.W", {"lab_S___init__": "", "lab_S_a": "from .b import W", "lab_S_b": "W = 5"}),
        ("from lab import a; WIDTH = a.W", {"lab_S_a": "from . import b; W = b.W", "lab_S_b": "W = 5"}),
        ("from data_prep import WIDTH", {"data_prep": "WIDTH = 5"}),
    ],
)
def test_modules_beside_a_recipe_are_found_hashed_and_loaded_afresh(tmp_path, main, modules):
    recipe = recipe_in(tmp_path / "a", main, **modules, unused="raise SystemExit")
    version = catalogue.recipe_version(recipe)
    assert width(recipe) == 5 and len(code_of(recipe.file).modules) == 1 + len(modules)
    assert catalogue.recipe_version(recipe_in(tmp_path / "b", main, **modules)) == version

    recipe_in(tmp_path / "a", main, **{name: source.replace("5", "6") for name, source in modules.items()})
    assert width(recipe) == 6 and catalogue.recipe_version(recipe) != version
    assert width(RecipeReference("net", tmp_path / "b/mine.py")) == 5
    assert not {"helper", "lab", "deep"} & set(sys.modules) and not list(tmp_path.rglob("__pycache__"))


def test_a_module_on_pythonpath_is_the_recipes_own(tmp_path, monkeypatch):
    recipe_in(tmp_path / "lab", "", helper="WIDTH = 7")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "lab"))
    recipe = recipe_in(tmp_path / "study", "from helper import WIDTH")
    assert width(recipe) == 7 and [module.name for module in code_of(recipe.file).modules] == ["mine.py", "helper.py"]


def test_any_other_library_counts_by_its_version_or_else_by_its_source(tmp_path, monkeypatch):
    recipe_in(tmp_path / "lab", "", editable="WIDTH = 7")
    monkeypatch.syspath_prepend(tmp_path / "lab")
    recipe = recipe_in(tmp_path / "study", "import json, torch, filelock, editable", json="raise SystemExit")
    before = library_stamps(code_of(recipe.file))
    assert set(before) == {"editable", "filelock"} and before["filelock"] == importlib.metadata.version("filelock")
    (tmp_path / "lab/editable.py").write_text("WIDTH = 8")
    assert library_stamps(code_of(recipe.file))["editable"] != before["editable"]


def test_a_mistake_in_a_module_is_shown_with_the_users_frames_alone(tmp_path):
    with pytest.raises(RecipeError) as caught:
        width(recipe_in(tmp_path, "import helper", helper="\n1 / 0"))
    assert str(caught.value).count("File ") == 2 and 'helper.py", line 2' in str(caught.value)
