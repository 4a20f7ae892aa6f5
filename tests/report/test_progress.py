import sys

from kitlock.model.work import Event
from kitlock.report.progress import showing_progress


def show(events):
    """Show the events, one a second."""
    with showing_progress(clock=iter(range(len(events))).__next__) as listener:
        for event in events:
            listener(event)


def compiling(count, total):
    return [Event("step", "building"), *(Event("progress", "Compiling", 1 + n, total) for n in range(count))]


def test_a_log_gets_the_time_left_at_intervals(capsys):
    show([*compiling(100, 700), *compiling(20, 700)])
    lines = capsys.readouterr().err.splitlines()
    assert lines[1] == "  [1/700] Compiling"
    assert lines[5] == "  [65/700] (about 11 min left) Compiling"
    assert "left" not in lines[-1] and lines[-1].endswith("Compiling"), "a new step has no estimate yet"


def test_a_short_build_shows_none(capsys):
    show(compiling(90, 90))
    assert "left" not in capsys.readouterr().err


def test_the_bar_has_it_too(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    show(compiling(100, 700))
    assert "(about 10 min left) Compiling" in capsys.readouterr().err
