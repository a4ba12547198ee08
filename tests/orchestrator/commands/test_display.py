from nestfold.display import Display
from orchestrator.progress import Progress


def test_a_line_wider_than_the_terminal_is_wrapped_and_not_cut(monkeypatch, capsys):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "40"}.items():
        monkeypatch.setenv(name, value)
    with Display() as display:
        display.fitting(Progress(waiting="Waiting 3 min so far for a node with 1 CPU and 1 GPU: NoCapacity."))
    shown = capsys.readouterr().err
    assert "━" in shown and "NoCapacity" in shown
