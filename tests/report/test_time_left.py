import random

import pytest

from kitlock.report.time_left import TimeLeft


def estimates(lines):
    """The estimate after each progress line, by the line's time."""
    time_left, found = TimeLeft(), {}
    for time, done, total in lines:
        time_left.add(time, done, total)
        found[time] = time_left.seconds()
    return found


def test_a_steady_build_is_estimated_once_it_has_run_a_minute():
    found = estimates((time, 1 + time, 1001) for time in range(1000))
    assert found[59] is None
    assert found[60] == pytest.approx(940) and found[700] == pytest.approx(300, rel=0.02)


@pytest.mark.parametrize(("done", "total"), [(0, 1), (0, 1001), (1, 1), (1, 7)])
def test_the_analysis_phase_does_not_count_as_slow_work(done, total):
    analysis = [(time, done, total) for time in range(0, 600, 5)]
    found = estimates([*analysis, *((600 + time, 1 + time, 1001) for time in range(100))])
    assert found[650] is None and found[699] == pytest.approx(901)


@pytest.mark.parametrize("jump_at", [1, 30, 200, 1000])
def test_a_run_of_cached_actions_does_not_make_the_rest_look_quick(jump_at):
    lines = [(time, 1 + time // 2 + (9000 if time >= jump_at else 0), 12001) for time in range(2000)]
    found = estimates(lines)
    for time, done, total in lines[max(jump_at, 60) :]:
        assert found[time] == pytest.approx(2 * (total - done), rel=0.15)


def test_nothing_is_said_while_the_total_keeps_growing():
    found = estimates((time, 1 + time, 100 + 2 * min(time, 500)) for time in range(800))
    assert not any(found[time] for time in range(500))
    assert found[700] == pytest.approx(399, rel=0.02)


def test_a_long_last_action_is_not_estimated():
    lines = [(time, min(1 + time, 100), 103) for time in range(600)]
    assert estimates(lines)[599] is None


def test_a_second_build_in_one_step_starts_afresh():
    lines = [*((time, 1 + time, 200) for time in range(200)), (201, 3, 5000)]
    assert estimates(lines)[201] is None


def test_uneven_actions_give_an_estimate_near_the_truth():
    chance = random.Random(1)
    times = [0.0]
    for _ in range(5000):
        times.append(times[-1] + chance.lognormvariate(0, 1.2))
    found = estimates((time, 1 + index, len(times)) for index, time in enumerate(times))
    for time in times[500:4500]:
        assert 0.6 < found[time] / (times[-1] - time) < 1.6


@pytest.mark.parametrize(
    ("left", "text"),
    [
        (30, ""),
        (50, "about 1 min left"),
        (37 * 60, "about 35 min left"),
        (59 * 60, "about 1 h left"),
        (133 * 60, "about 2 h 10 min left"),
        (500 * 60, "about 8 h left"),
    ],
)
def test_the_words_are_rounded(left, text):
    time_left = TimeLeft()
    for time in range(61):
        time_left.add(time, 1 + time, 61 + left)
    assert time_left.text() == text
