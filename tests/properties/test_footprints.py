"""An edit makes a summary stale only if the summary's footprint has one of the changed labels."""

import random
from pathlib import Path

import pytest

from obelisk_lint.project.cache import Cache
from obelisk_lint.project.files import digest
from obelisk_lint.project.workspace import Workspace
from obelisk_lint.semantic.inference import summaries
from obelisk_lint.semantic.symbols import Symbol
from obelisk_lint.semantic.worker import Worker

LIBRARY = """\
import torch
import torch.nn as nn

DTYPE = torch.float16
SIZES = {"small": 2}

def zeros():
    return torch.zeros(2, dtype=DTYPE)

def ones(flag):
    if flag:
        return torch.ones(2)
    return torch.ones(2, 2).double()

def has_card():
    return torch.cuda.is_available()

def scale(x, by):
    return x.sum() * by

class Base(nn.Module):
    kind = "base"

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 2)
        self.table = zeros()

    def forward(self, x):
        return self.layer(x) + self.table

class Net(Base):
    def reset(self):
        self.table = ones(True)
        return self.kind
"""
LINES = [
    "pass",
    "# a comment",
    "import numpy as np",
    "import numpy as torch",
    "DTYPE = torch.int64",
    "zeros = ones",
    "kind = 3",
    "x = x.numpy()",
    "by.cuda()",
    "return 1",
    "raise ValueError",
    "self.table = None",
    "self.extra = zeros()",
    "def forward(self, x): return x.long()",
    "def zeros(): return []",
    "torch.set_default_dtype(torch.float64)",
    "from torch import *",
]


def queries(path):
    def at(name):
        return Symbol(path, name)

    for name in ("DTYPE", "SIZES", "zeros", "Net", "np", "relu"):
        yield summaries.Export(at(name))
    for name in ("zeros", "ones", "has_card", "scale", "Base.forward", "Net.reset"):
        yield from (summaries.Returns(at(name)), summaries.SummariseFunction(at(name)))
    yield summaries.Truth(at("has_card"))
    yield summaries.Imports(at("numpy"))
    for name in ("x", "by"):
        yield summaries.ParameterUsage(at("scale"), name)
    for cls in map(at, ("Base", "Net")):
        yield from (summaries.SummariseClass(cls), summaries.Layers(cls))
        for name in ("kind", "forward", "table", "extra"):
            yield from (summaries.Owner(cls, name), summaries.Stored(cls, name))


class Library:
    def __init__(self, folder):
        self.path, self.cache = str(folder / "library.py"), Cache(folder)

    def summarise(self, text):
        worker = Worker(Workspace({self.path: text.encode()}), self.cache, lambda *_: {})
        reader = worker.engine.reader()
        for query in queries(self.path):
            reader.ask(query)
        return worker, reader.reads

    def doubted(self, old, new):
        """After checking that all the others come out as they were, with the same footprint."""
        (_, before), (worker, after) = self.summarise(old), self.summarise(new)
        worker.sources.workspace.earlier[self.path] = digest(old.encode())
        changed = worker.sources.changes(self.path, len(before))
        spared = {
            query
            for query, memo in before.items()
            if changed is not None and changed.isdisjoint(memo.footprint)
        }
        assert {query: before[query] for query in spared} == {q: after[q] for q in spared}
        return {(type(query).__name__, query.symbol.name) for query in before.keys() - spared}


def edited(text, chance):
    """With a line added, removed or moved."""
    while True:
        lines = text.splitlines()
        line = chance.choice(LINES)
        if chance.random() < 0.5:
            line = lines.pop(chance.randrange(len(lines))).strip() * chance.randint(0, 1)
        lines.insert(chance.randint(0, len(lines)), "    " * chance.randint(0, 2) + line)
        try:
            compile(result := "\n".join(lines) + "\n", "", "exec")
        except SyntaxError:
            continue
        return result


@pytest.mark.parametrize("seed", range(3))
def test_what_an_edit_spares_comes_out_the_same(tmp_path: Path, seed):
    library, chance = Library(tmp_path), random.Random(seed)
    for _ in range(30):
        text = edited(LIBRARY, chance)
        library.doubted(LIBRARY, text)
        library.doubted(text, edited(edited(text, chance), chance))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import torch\n", "# A comment.\n\nimport torch\n"),
        ("import torch\n", "import os\nimport torch\n"),
        ("return self.kind\n", "return self.kind\nlast = 1\n"),
        ("def scale", "def other():\n    return 1\n\ndef scale"),
        ("def zeros", "def first_user():\n    return torch, nn\n\ndef zeros"),
    ],
)
def test_an_unrelated_edit_doubts_nothing(tmp_path, old, new):
    assert Library(tmp_path).doubted(LIBRARY, LIBRARY.replace(old, new)) == set()


def test_an_edit_in_a_function_doubts_its_readers_alone(tmp_path):
    doubted = Library(tmp_path).doubted(LIBRARY, LIBRARY.replace("x.sum()", "x.mean()"))
    assert ("Returns", "scale") in doubted
    assert {name for _, name in doubted} == {"scale"}
