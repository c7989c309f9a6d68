"""The answer that opens a report, and the summary in JSON."""

from dataclasses import replace

import pytest

from obelisk_lint.checks.summary import stage_of, work_for

TRAIN = """
import torch
import torch.nn.functional as F

def step(x):
    y = F.elu(x.cuda())
    return torch.lgamma(y)
"""


@pytest.fixture
def program(project):
    return project.write({"train.py": TRAIN, "requirements.txt": "flash-attn\n", ".git/HEAD": ""})


def test_the_summary_counts_causes_and_who_mends_each_site(program):
    report = program.report("check", ".", "--card", "s4000")
    assert report["summary"] == {"blockers": 4, "automatic": 1, "at_run_time": 2, "by_hand": 1}
    assert report["cards"][0]["summary"] == report["summary"]
    works = {f["line"]: f["work"] for f in report["findings"] if f["rule"] == "device.cuda-call"}
    assert works == {5: "automatic"}


def test_the_report_opens_and_ends_with_the_answer(program):
    lines = program.run("check", ".", "--card", "s4000").out.splitlines()
    assert lines[0] == lines[-1] == "Will it run on s4000? No: it has 4 blockers."
    assert [line.split()[0] for line in lines[2:6]] == ["install", "start", "forward", "backward"]
    assert "`obelisk-lint migrate . --target musa --card s4000`" in "\n".join(lines[:12])


@pytest.mark.parametrize(
    ("path", "area"),
    [
        ("tests/helpers.py", "test"),
        ("pkg/test_model.py", "test"),
        ("examples/vision/train.py", "example"),
        (".github/scripts/smoke.py", "ci"),
        ("pkg/latest/contest.py", "program"),
    ],
)
def test_only_the_programs_own_errors_are_blockers(project, path, area):
    project.write({path: "import torch\ntorch.ones(1).cuda()\n", "main.py": "", ".git/HEAD": ""})
    outcome = project.run("inspect", ".", "--target", "npu")
    report = project.report("inspect", ".", "--target", "npu")
    assert {each["area"] for each in report["findings"]} == {area}
    assert report["summary"]["blockers"] == (area == "program")
    assert ("do not stop the program itself" in outcome.out) == (area != "program")
    assert outcome.code == 1


def test_an_example_that_is_checked_alone_is_the_program(project):
    project.write({".git/HEAD": "", "main.py": "", "examples/a.py": TRAIN, "examples/b.py": ""})
    assert project.report("inspect", ".", "--target", "npu")["summary"]["blockers"] == 0
    assert project.report("inspect", "examples", "--target", "npu")["summary"]["blockers"] == 1
    assert "migrate examples --target" in project.run("inspect", "examples", "--target", "npu").out


def test_a_list_of_requirements_is_no_program(project):
    project.write({".git/HEAD": "", "requirements.txt": "torch\n", "demo/app.py": TRAIN})
    assert project.report("inspect", ".", "--target", "npu")["summary"]["blockers"] == 1


@pytest.mark.parametrize(
    ("path", "rest", "area"),
    [
        ("test_gan.py", 'if __name__ == "__main__":\n    pass\n', "program"),
        ("gan_test.py", "import argparse\n", "program"),
        ("test_gan.py", "import argparse\ndef test_it():\n    pass\n", "test"),
        ("test_gan.py", 'import unittest\nif __name__ == "__main__":\n    pass\n', "test"),
        ("tests/run.py", "import argparse\n", "test"),
    ],
)
def test_a_script_that_is_named_as_a_test_is_the_program(project, path, rest, area):
    project.write({path: f"import torch\ntorch.ones(1).cuda()\n{rest}", ".git/HEAD": ""})
    assert {f["area"] for f in project.findings("inspect", ".", "--target", "npu")} == {area}


def test_the_folders_above_a_project_say_nothing(project):
    project.write({"examples/app/.git/HEAD": "", "examples/app/a.py": TRAIN})
    assert project.report("inspect", "examples/app", "--target", "npu")["summary"]["blockers"] == 1


def test_a_setting_changes_the_conventional_places(project):
    settings = '[areas]\nprogram = ["examples/"]\ntest = ["checks/*.py"]\n'
    project.write({"obelisk-lint.toml": settings, "examples/a.py": TRAIN, "checks/b.py": TRAIN})
    found = project.findings("inspect", ".", "--target", "npu")
    assert {(f["path"], f["area"]) for f in found} == {
        ("examples/a.py", "program"),
        ("checks/b.py", "test"),
    }


def test_an_unknown_area_is_an_error(project):
    project.write({"obelisk-lint.toml": 'areas = { tests = ["t/"] }', "a.py": TRAIN})
    outcome = project.run("inspect", ".")
    assert (outcome.code, "Did you mean test?" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("path", "level"),
    [
        ("requirements-dev.txt", "note"),
        ("requirements/test.txt", "note"),
        ("requirements.txt", "error"),
    ],
)
def test_what_only_developers_install_is_a_note(project, path, level):
    project.write({path: "flash-attn\n", ".git/HEAD": ""})
    assert [f["level"] for f in project.findings("inspect", ".", "--target", "xpu")] == [level]


def test_several_cards_are_ranked_in_one_table(program):
    text = program.run("check", ".", "--card", "s4000", "--card", "cuda", "--card", "mps").out
    assert text.startswith("Which card? cuda needs the least work.")
    rows = [line.split()[:2] for line in text.split("\n\n")[1].splitlines()[1:4]]
    assert rows == [["cuda", "0"], ["mps", "2"], ["s4000", "4"]]


def test_code_that_was_not_seen_is_never_a_yes(project):
    project.write({"a.py": "import torch, e3nn\ne3nn.run(torch.ones(2, device='mps'))\n"})
    text = project.run("check", ".", "--card", "mps").out
    assert text.startswith("Will it run on mps? Perhaps")
    assert "Calls into e3nn" in text.split("\n\n")[0]


def test_no_codemod_is_promised_for_a_rule_of_a_plug_in(sample):
    finding = replace(sample().findings[0], rule="own.rule", remedy="rewrite")
    assert work_for(finding) == "by_hand"


def test_an_operator_that_is_reported_at_a_trace_is_met_in_the_run(sample):
    assert stage_of(replace(sample().findings[0], path="run.trace.json")) == "forward"
