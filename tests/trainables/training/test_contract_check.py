import pytest

from tests.trainables.own_recipes import ROOT, SHAPE, SOUND, SUBCLASS, from_the_manual, write
from trainables.contract.request import RecipeError
from trainables.training.contract_check import check_recipe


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
        check_recipe(str(write(tmp_path, SUBCLASS.format(**SOUND | fault), "Mine")), SHAPE)


def test_the_contract_check_finds_state_that_is_not_saved(tmp_path):
    with pytest.raises(RecipeError, match="saved weights"):
        check_recipe(str(write(tmp_path, SUBCLASS.format(**SOUND | {"forward": "x * self.gain"}), "Mine")), SHAPE)


@pytest.mark.slow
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


@pytest.mark.parametrize(
    ("name", "shape", "chosen"),
    [
        ("small_net", SHAPE, {}),
        ("TwoSteps", SHAPE, {}),
        ("TwoLayerHead", (3, 32, 32), {"model": "test_resnet", "pretrained": False}),
    ],
)
def test_the_manuals_recipes_keep_the_contract(tmp_path, name, shape, chosen):
    assert len(check_recipe(str(write(tmp_path, from_the_manual()[name], name)), shape, settings=chosen)) == 7
