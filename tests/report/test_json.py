import json
from dataclasses import fields, replace

from obelisk_lint.checks import Finding
from obelisk_lint.checks.records import finding_to_json, report_from_json
from obelisk_lint.report.json import render_json


def test_the_keys_that_other_tools_rely_on(sample):
    document = json.loads(render_json(sample(broken=["legacy.py"])))
    assert {"schema": 1, "command": "check", "grade": "D"}.items() <= document.items()
    assert document["files"] == {"read": 1, "unreadable": 1, "left_out": 0}
    assert {"name", "origin", "digest", "grade"} <= document["cards"][0].keys()
    found = next(f for f in document["findings"] if f["api"] == "torch.std")
    assert {
        "rule": "card.missing-operator",
        "level": "error",
        "confidence": "certain",
        "message": "torch.std reaches std, which is missing on old.",
        "path": "flows/flow.py",
        "line": 7,
        "column": 32,
        "end_line": 7,
        "end_column": 44,
        "operators": ["std"],
        "phase": "forward",
        "card": "old",
        "remedy": "rewrite",
        "related": [],
    }.items() <= found.items()
    assert "cell" not in found


def test_a_finding_in_a_notebook_names_its_cell(sample):
    finding = sample().findings[0]
    record = finding_to_json(replace(finding, span=finding.span._replace(cell=4)))
    assert record["cell"] == 4
    assert {field.name for field in fields(Finding)} - record.keys() == {
        "span",
        "uses",
        "fixes",
        "left_because",
        "through",
        "trace",
        "is_routine",
        "is_behind_a_test",
    }


def test_a_report_survives_the_round_trip(sample):
    report = sample(cards=["old", "new"], paths=["模型/a b.py"], broken=["legacy.py"])
    restored = report_from_json(json.loads(render_json(report)))
    assert replace(restored, rules=report.rules) == report
    assert {rule.id for rule in restored.rules} == {finding.rule for finding in report.findings}
