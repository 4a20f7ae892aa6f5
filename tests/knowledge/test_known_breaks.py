import io
import re
import shutil

import pytest

from kitlock import Options, explain
from kitlock.knowledge import schema
from kitlock.knowledge.known_breaks import VOCABULARY, Toolchain, break_table
from kitlock.knowledge.releases import known_releases
from kitlock.knowledge.rules import builtin_rules
from kitlock.model.errors import InputError
from kitlock.model.version import Version

ROWS = break_table().breaks


def test_ids_are_unique_and_each_row_is_for_a_known_release():
    assert len({row.id for row in ROWS}) == len(ROWS)
    for row in ROWS:
        assert any(release in row.releases for release in known_releases()["tensorflow"]), row.id


def test_a_lift_names_a_risk_that_it_changes():
    lifts = [lift for row in ROWS for lift in row.lifts]
    assert lifts
    for lift in lifts:
        release, version = lift.releases.bounds[0], lift.versions.bounds[0]
        rules = [rule for rule in builtin_rules() if rule.id == lift.rule and release in rule.when["tensorflow"]]
        assert any(rule.level == "risk" and version not in rule.needs[lift.kind] for rule in rules), lift


def test_explain_names_each_break_and_its_cure(root):
    for row in ROWS:
        finding = explain(io.BytesIO(row.symptom.sample.encode()), Options(root=root)).findings[0]
        assert (finding.cause, finding.source) == (row.symptom.cause, row.source)
        assert finding.summary.startswith(f"known break {row.id}:")
        assert (" ".join(row.flags) or "kitlock port --write") in finding.fix


def test_every_name_of_a_condition_has_words():
    row = next(row for row in ROWS if row.id == "nccl-bin2c-path")
    assert row.condition_in_words() == "CUDA from 10.2 and no local NCCL"
    for row in ROWS:
        assert not re.search("libstdcxx|numpy|x86_64|nccl", row.condition_in_words()), row.id


@pytest.mark.parametrize(
    ("gcc", "tags", "answer"),
    [
        (["11.4"], ["x86_64"], True),
        (["12.1"], ["x86_64"], False),
        (["11.4", "12.1"], ["x86_64"], None),
        ([], ["x86_64"], None),
        ([], [], False),
        (None, ["x86_64"], False),
    ],
)
def test_a_condition_may_depend_on_what_is_not_known(gcc, tags, answer):
    condition = schema.parse({"gcc": "<12", "x86_64": True}, schema.Condition, VOCABULARY)
    versions = {} if gcc is None else {"gcc": [Version.parse(text) for text in gcc]}
    assert Toolchain(versions, tags).meets(condition) is answer


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ('dependency = "ruy"', 'dependency = "rui"', "unknown dependency"),
        ('cure = "sets it to 0"', "", "either flags, or edits"),
        ('cure = "sets it to 0"', 'cure = "sets it"\nflags = ["-w"]', "either flags, or edits"),
        ('pin = { dependency = "ruy"', '# pin = { dependency = "ruy"', "needs the pin"),
        ("{ numpy =", "{ nunpy =", "unknown version"),
    ],
)
def test_a_faulty_row_is_refused(tmp_path, monkeypatch, right, wrong, complaint):
    file = shutil.copy(schema.DATA_DIR / "known_breaks.toml", tmp_path / "known_breaks.toml")
    file.write_text(file.read_text().replace(right, wrong))
    monkeypatch.setattr(schema, "DATA_DIR", tmp_path)
    with pytest.raises(InputError, match=complaint):
        break_table.__wrapped__()
