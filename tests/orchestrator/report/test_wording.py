import re

import pytest

from orchestrator.report.wording import setting_text
from orchestrator.study.ranges import Range


@pytest.mark.parametrize(
    "value", ["/data/jane/net.py:Mine", "net.py:build", "C:\\jane\\w", Range("choice", ("jane.pt", 1))]
)
def test_paths_in_settings_are_hidden(value):
    assert not re.search("jane|net", setting_text("model", value))
