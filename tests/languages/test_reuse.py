"""Facts that are taken over from the version before an edit are those of a whole parse."""

import random
from pathlib import Path

import libcst
import pytest

from obelisk_lint.languages.python import builder, limits
from obelisk_lint.languages.python.facts import Earlier
from obelisk_lint.languages.python.python import read_facts, revise_facts
from obelisk_lint.source import UnreadableError

SOURCE = '''\
import torch

def count():
    global calls
    calls += 1

class Net(torch.nn.Module):
    def __init__(self, width=WIDTH):
        """width (Tensor): documented."""
        self.first = self.width = width  # obelisk: ignore[card]
        def inner(by=lambda: calls):
            class Local:
                def scaled(this):
                    this.last = width * by()
            self.second = Local
        inner()

    def forward(self, x):
        for each in x:
            if isinstance(each, str):
                yield "# obelisk: not a comment"
        return torch.relu(x)

WIDTH = 3
'''
EDITS = {
    "a line above": ("import torch", "import os, torch\nWIDTH = os.sep"),
    "a line at the end": ("WIDTH = 3\n", "WIDTH = 3\ntorch = None\n"),
    "a line after a body": ("        inner()\n", "        inner()\n        self.third = 3\n"),
    "a deeper line after a body": ("inner()\n", "inner()\n            self.third = 3\n"),
    "a new parameter": ("(self, x)", "(self, y, x)"),
    "a method becomes static": ("    def __init__", "    @staticmethod\n    def __init__"),
    "a class becomes a function": ("class Net(torch.nn.Module)", "def Net(torch)"),
    "a string opens above": ("import torch", "import torch\n'''"),
    "a bracket opens above": ("import torch", "import torch\n("),
}


def outcome(read, *arguments):
    """The order of each table counts too."""
    try:
        return repr(read(*arguments))
    except UnreadableError as error:
        return error.reason, error.span


def assert_same(before, after):
    earlier = Earlier(before, read_facts(before))
    for is_being_edited in (False, True):
        assert outcome(revise_facts, after, earlier, is_being_edited) == outcome(read_facts, after)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("old", "new"), EDITS.values(), ids=EDITS)
def test_edits_around_a_body(old, new, line_end):
    assert old in SOURCE
    assert_same(*(text.replace("\n", line_end) for text in (SOURCE, SOURCE.replace(old, new))))


def test_a_function_that_becomes_part_of_a_string():
    assert_same(SOURCE, SOURCE.replace("class Net", "'''\nclass Net") + "'''\n")


@pytest.mark.parametrize("seed", range(20))
def test_random_edits_of_real_source(seed):
    chance = random.Random(seed)
    text = Path(chance.choice([builder, limits]).__file__).read_text()
    lines = text.splitlines(keepends=True)
    for _ in range(2):
        at = chance.randrange(len(lines))
        lines[at : at + 1] = [lines[at]] * chance.choice([0, 2])
    assert_same(text, "".join(lines))


def test_a_check_after_an_edit_parses_only_what_it_must(project, monkeypatch):
    project.write({"net.py": SOURCE})
    project.findings("inspect", ".")
    parsed, parse = [], libcst.parse_module
    monkeypatch.setattr(libcst, "parse_module", lambda text: parsed.append(text) or parse(text))
    project.write({"net.py": SOURCE.replace("relu(x)", "relu(x).cuda()")})
    assert "device.cuda-call" in [each["rule"] for each in project.findings("inspect", ".")]
    (text,) = parsed
    assert "calls += 1" in text
    assert "self.first" not in text
