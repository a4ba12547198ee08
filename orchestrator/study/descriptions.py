"""What each method's recipe says of itself, for a paper's Methods. This opens a user's recipe file."""

import re
from collections.abc import Mapping

from orchestrator.study.methods import Method
from orchestrator.study.recipe_settings import corners_of
from trainables.recipes import catalogue

PLACEHOLDER = r"\{(\w+)\}"


def describe_methods(methods: Mapping[str, Method]) -> dict[str, list[str]]:
    """Sentences in which `{name}` stands for the value or range of one of the method's settings."""
    return {name: _describe(method) for name, method in methods.items()}


def describe_built_in(methods: Mapping[str, Method]) -> dict[str, list[str]]:
    """For a run that stored no descriptions. A report never runs a user's code."""
    return {name: _describe(one) for name, one in methods.items() if str(one.recipe) in catalogue.BUILT_IN_RECIPES}


def _describe(method: Method) -> list[str]:
    corners = corners_of(method)
    told = [catalogue.describe(method.recipe, corner) for corner in corners]
    # A run that is older than a setting does not list it.
    defaults = {name: str(value) for name, value in corners[0].items() if name not in method.settings}
    sentences = []
    for sentence in dict.fromkeys(sentence for sentences in told for sentence in sentences):
        if not all(sentence in sentences for sentences in told):
            sentence = f"In some of the search's candidates: {sentence}"
        sentences.append(re.sub(PLACEHOLDER, lambda found: defaults.get(found[1], found[0]), sentence))
    return sentences
