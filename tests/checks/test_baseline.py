import json
import shutil
from pathlib import Path

import pytest

SAMPLE = Path(__file__).parents[2] / "fixtures/baseline"
SYNC = "torch.cuda.synchronize()\n"
CODE = f"import torch\n{SYNC}"
USE = ("--baseline", "known.json")
UPDATE = (*USE, "--update-baseline")


def entries():
    found = json.loads(Path("known.json").read_text())["findings"]
    return [(entry["path"], entry["card"], entry["count"]) for entry in found]


def new_lines(project):
    return [finding["line"] for finding in project.findings("inspect", ".", *USE)]


def test_a_file_of_the_first_format_opens(project):
    shutil.copytree(SAMPLE, "sample")
    report = project.report("check", "sample", "--card", "s4000", "--baseline", "sample/v1.json")
    assert (report["findings"], report["baselined"], report["grade"]) == ([], 3, "B")


def test_a_finding_stays_known_when_the_card_learns_of_another_dtype(project):
    project.write({"a.py": "import torch\nx = torch.ones(2).cuda().double()\ny = x * x\n"})
    check = ("check", "a.py", "--card", "s4000", "--select", "card.cpu-fallback")
    project.run(*check, "--baseline", "old.json", "--update-baseline")
    path = project.root / "old.json"
    path.write_text(path.read_text().replace('"cause": "mul"', '"cause": "mul (float64)"'))
    assert "mul (float64)" in path.read_text()
    assert [each["cause"] for each in project.findings(*check)] == ["mul (bool, float64)"]
    assert project.findings(*check, "--baseline", "old.json") == []


def test_only_new_findings_fail(project):
    project.write({"a.py": CODE})
    assert project.run("inspect", ".").code == 1
    assert project.run("inspect", ".", *UPDATE).code == 0
    project.write({"a.py": f"import torch\r\n\r\ndef f():\r\n\t{SYNC}".encode()})
    code, out, _ = project.run("inspect", ".", *USE)
    assert (code, "1 in the baseline" in " ".join(out.split())) == (0, True)
    project.write({"a.py": CODE + SYNC})
    assert new_lines(project) == [3]
    project.write({"a.py": "import torch\ntorch.cuda.synchronize(0)\n"})
    assert new_lines(project) == [2]


def test_an_entry_covers_its_finding_at_a_lower_level_but_not_at_a_higher(project):
    inspect = ("inspect", "a.py", "--target", "npu")
    plain = {"main.py": "import a\na.wait()\n"}
    guarded = {"main.py": "import a, torch\nif not hasattr(torch, 'npu'):\n    a.wait()\n"}

    def levels(*flags):
        return [finding["level"] for finding in project.findings(*inspect, *flags)]

    project.write({"a.py": f"import torch\ndef wait():\n    {SYNC}"})
    project.write(plain).run(*inspect, *UPDATE)
    project.write(guarded)
    assert (levels(), levels(*USE)) == (["note"], [])
    project.run(*inspect, *UPDATE)
    project.write(plain)
    assert levels(*USE) == ["error"]


def test_an_update_changes_only_what_the_run_judged(project):
    project.write(dict.fromkeys(["a.py", "b.py", "c.py"], CODE))
    project.run("inspect", ".", *UPDATE)
    project.run("check", "a.py", "--card", "s4000", *UPDATE)
    before = [("a.py", "", 1), ("a.py", "s4000", 1), ("b.py", "", 1), ("c.py", "", 1)]
    assert entries() == before
    project.write({"a.py": "", "b.py": "def ("})
    assert project.run("inspect", ".", "--ignore", "device", *UPDATE).code == 1
    assert entries() == before
    Path("c.py").unlink()
    project.run("inspect", ".", *UPDATE)
    assert entries() == [("a.py", "s4000", 1), ("b.py", "", 1)]


def test_the_settings_baseline_holds_from_any_folder(project, monkeypatch):
    project.write({"src/a.py": CODE, "obelisk-lint.toml": 'baseline = "known.json"'})
    project.run("inspect", ".", "--update-baseline")
    monkeypatch.chdir("src")
    assert project.run("inspect", "a.py").code == 0
    assert project.run("inspect", "a.py", "--no-baseline").code == 1


def test_a_saved_result_keeps_the_counts(project):
    project.write({"a.py": CODE}).run("inspect", ".", *UPDATE, "--out", "result.json")
    assert project.report("report", "result.json")["baselined"] == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<<<<<<< HEAD", "its JSON is damaged"),
        ('{"name": "a package"}', "not a baseline"),
        ('{"format": "obelisk-lint-baseline/2"}', "Upgrade obelisk-lint"),
        ('{"format": "obelisk-lint-baseline/1"}', "must be a list"),
        ('{"format": "obelisk-lint-baseline/1", "findings": [3]}', "finding 1 has no valid"),
    ],
)
def test_another_file_is_neither_trusted_nor_replaced(project, content, cause):
    project.write({"a.py": CODE, "known.json": content})
    for flags in (USE, UPDATE):
        code, _, err = project.run("inspect", ".", *flags)
        assert (code, cause in err) == (2, True)
    assert Path("known.json").read_text() == content


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (USE, "`--update-baseline` writes it"),
        (["--update-baseline"], "no baseline to update"),
        ([*UPDATE, "--out", "known.json"], "would replace the baseline"),
    ],
)
def test_bad_flags(project, flags, cause):
    code, _, err = project.write({"a.py": CODE}).run("inspect", ".", *flags)
    assert (code, cause in err) == (2, True)


@pytest.mark.parametrize(
    ("source", "rule", "code"),
    [
        ("def a(q):\n    assert q.device.type == 'cuda'\n", "device.test", "4316f3f0598c965c"),
        (
            "import torch\nassert torch.cuda.device_count() > 0",
            "device.namespace",
            "25d5134b729d7853",
        ),
    ],
)
def test_a_refusal_that_a_release_took_for_a_warning_is_still_known(project, source, rule, code):
    entry = {"path": "a.py", "card": "", "rule": rule, "level": "warning"}
    entry |= {"cause": rule, "code": code, "count": 1}
    known = json.dumps({"format": "obelisk-lint-baseline/1", "findings": [entry]})
    project.write({"a.py": source, "known.json": known})
    command = "inspect", ".", "--target", "musa"
    assert [each["level"] for each in project.findings(*command)] == ["error"]
    assert project.findings(*command, "--baseline", "known.json") == []


@pytest.mark.parametrize(("demand", "new"), [("assert torch.cuda.is_available()", 0), ("", 1)])
def test_a_note_that_a_release_gave_after_a_demand_for_a_card_is_still_known(project, demand, new):
    entries = [
        {"rule": rule, "level": level, "cause": rule, "code": code, "count": 1}
        | {"path": "a.py", "card": ""}
        for rule, level, code in [
            ("device.cuda-call", "note", "79075af466c842bc"),
            ("device.test", "error", "eb4abf57c3474593"),
        ]
    ]
    known = json.dumps({"format": "obelisk-lint-baseline/1", "findings": entries})
    source = f"import torch\ndef main(model):\n    {demand}\n    return model.cuda()\n"
    project.write({"a.py": source, "known.json": known})
    command = "inspect", ".", "--target", "musa"
    assert {each["level"] for each in project.findings(*command)} == {"error"}
    assert len(project.findings(*command, "--baseline", "known.json")) == new
