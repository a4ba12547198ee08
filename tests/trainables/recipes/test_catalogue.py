import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import pytest

from trainables.contract.references import RecipeReference
from trainables.contract.request import RecipeError
from trainables.contract.settings import Settings
from trainables.recipes import catalogue

ROOT = Path(__file__).parents[3]


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True).stdout


@pytest.mark.slow
def test_a_driver_needs_no_torch_even_to_refuse_a_model():
    printed = run_python("""
import sys
from trainables.contract.references import RecipeReference
from trainables.recipes import catalogue
for name in ("contrastive", "curriculum"):
    catalogue.settings_type(RecipeReference(name)), catalogue.recipe_version(RecipeReference(name))
catalogue.check_data(RecipeReference("contrastive"), {}, (1, 32, 32, 32))
assert catalogue.pretrained_file(RecipeReference("contrastive"), {}) is None
try:
    catalogue.pretrained_file(RecipeReference("curriculum"), {"model": "resnet81"})
except catalogue.RecipeError as error:
    print(error, "torch" in sys.modules)
""")
    assert "nearest are resnet18" in printed and printed.endswith("False\n")


@pytest.mark.slow
def test_a_contrastive_worker_imports_neither_timm_nor_the_compiler():
    printed = run_python("""
import sys, numpy as np
from trainables.contract.references import RecipeReference
from trainables.training import fit
from trainables.devices import hardware
hardware.set_up(1)
settings, rows = {"width": 2, "epochs": 1}, np.arange(4)
request = fit.FitRequest(RecipeReference("contrastive"), settings, 1, "float32", 0, 2, rows, rows % 2, [], [[4]])
fit.run_fit(request, np.zeros((5, 1, 8, 8, 8), np.float16))
print([name for name in ("timm", "torch._dynamo") if name in sys.modules], fit.torch.get_num_threads())
""")
    assert printed == "[] 1\n"


@pytest.mark.parametrize(
    ("recipe", "chosen", "shape", "message"),
    [
        ("contrastive", {}, (3, 64, 64), "takes volumes"),
        ("curriculum", {}, (1, 32, 32, 32), "takes images"),
        ("curriculum", {}, (3, 96, 96), "256.*96"),
        ("contrastive", {"symmetries": "all"}, (1, 8, 10, 9), "swaps axes"),
        ("contrastive", {"los": "ce"}, (1, 8, 8, 8), "no setting los"),
        ("contrastive", {"class_weights": True}, (1, 8, 8, 8), "balanced batches already"),
        ("curriculum", {"balanced_batches": True}, (3, 512, 512), "one of them"),
        ("curriculum", {"pretrained": False, "weights": "w"}, (3, 512, 512), "remove one"),
        ("curriculum", {"pretrained": False, "patch_epochs": 0}, (3, 512, 512), "never trains"),
        ("contrastiv", {}, (1, 8, 8, 8), "use contrastive, curriculum"),
        ("mine.txt:contrastive", {}, (1, 8, 8, 8), "unknown recipe 'mine.txt:contrastive'"),
    ],
)
def test_what_a_recipe_cannot_take_is_refused_by_name(recipe, chosen, shape, message):
    with pytest.raises(RecipeError, match=message):
        catalogue.check_data(RecipeReference.parse(recipe), chosen, shape)


def test_the_manual_gives_every_setting_its_true_default():
    page = (ROOT / "docs/recipes.md").read_text()
    for recipe in catalogue.BUILT_IN_RECIPES:
        kind = catalogue.settings_type(RecipeReference(recipe))
        if not issubclass(kind, Settings):  # it has a page of its own
            continue
        section = page.split(f"## `{recipe}`")[1].split("\n## ")[0] + page.split("## Options")[1].split("\n## ")[0]
        listed = dict(reversed(re.findall(r"^\| `(\w+)` \| `(.+?)` \|", section, re.MULTILINE)))
        defaults = dataclasses.asdict(kind())
        for name in kind.left_to_data:
            assert re.search(rf"^\| `{name}` \| [^`]", section, re.MULTILINE)
            del defaults[name]
            listed.pop(name, None)
        assert listed == {
            name: str(value).lower().replace("none", "null" if value is None else "none")
            for name, value in defaults.items()
        }
