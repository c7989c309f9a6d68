"""What one file may do for its project: be started, start others, train or compile."""

from __future__ import annotations

import re
from collections.abc import Sequence, Set
from typing import NamedTuple

from obelisk_lint.languages.formats import Format
from obelisk_lint.project.notebooks import Notebook
from obelisk_lint.semantic.sources import Parsed
from obelisk_lint.source import Span

WORD = re.compile(r"\w+")

_PYTHON_FILE = re.compile(r"\b(\w+)\.py\b|(?<!\S)-m\s+(?:\w+\.)*(\w+)")
_COMMAND_LINES = frozenset(
    {"absl", "argparse", "click", "docopt", "fire", "hydra", "optparse", "typer", "tyro"}
    | {"argv", "parse_args"}
)
# PyTorch's ways to ask for gradients, and the methods that start a library's trainer.
_GRADIENTS = frozenset(
    {"backward", "grad", "gradcheck", "hessian", "jacobian", "jacrev", "vjp", "optim"}
    | {"fit", "train"}
)
_TRAINING_WORDS = frozenset({"train", "trainer", "optimizer"})  # for a library's own command
_BUILD_WORDS = frozenset({"cu", "cuh", "nvcc", "cmake", "cpp_extension"})


class FileRole(NamedTuple):
    has_a_main_test: bool = False
    self_tests: Sequence[Span] = ()  # the code under that test, in a file with no command line
    starts: Set[str] = frozenset()  # the modules that it names as files, or to `python -m`
    trains: bool = False
    compiles: bool = False
    is_native: bool = False


def role_of_text(text: str, words: Set[str], kind: Format | None) -> FileRole:
    if kind is Format.NATIVE:
        return FileRole(is_native=True)
    compiles = kind in (Format.CMAKE, Format.MAKEFILE) or not words.isdisjoint(_BUILD_WORDS)
    trains = not words.isdisjoint(_TRAINING_WORDS)
    return FileRole(starts=_started(text), trains=trains, compiles=compiles)


def role_of_python(parsed: Parsed) -> FileRole:
    index, source = parsed.index, parsed.source
    shell = [script.text for script, _ in source.scripts] if isinstance(source, Notebook) else []
    strings = "\n".join([*shell, *(term.name for _, term in index.of_kind("str"))])
    named = (term.name for _, term in index.of_kind("import", "member", "attribute", "global"))
    names = set(WORD.findall(" ".join(named)))
    return FileRole(
        index.has_a_main_test(),
        _under_main_tests(parsed) if names.isdisjoint(_COMMAND_LINES) else (),
        _started(strings),
        not _GRADIENTS.isdisjoint(names - {"train"}) or _calls_train(parsed),
        not _BUILD_WORDS.isdisjoint([*names, *WORD.findall(strings)]),
    )


def _started(text: str) -> set[str]:
    return {file or module for file, module in _PYTHON_FILE.findall(text)}


def _under_main_tests(parsed: Parsed) -> list[Span]:
    terms, tests = parsed.facts.terms, dict[int, int]()  # the test that each block is under
    for number, block in enumerate(parsed.facts.blocks):
        if block.parent in tests:
            tests[number] = tests[block.parent]
        elif block.kind == "then" and parsed.index.is_main_test(block.terms[0]):
            tests[number] = block.terms[0]
    ends = dict.fromkeys(tests.values(), 0)
    for term in (each for each in terms if each.block in tests):
        ends[tests[term.block]] = max(ends[tests[term.block]], term.end)
    return [parsed.source.span(terms[test].end, end) for test, end in ends.items() if end]


def _calls_train(parsed: Parsed) -> bool:
    """A module's own `train` only passes a mode on."""
    terms, index = parsed.facts.terms, parsed.index
    uses = (i for i, term in index.of_kind("attribute", "member") if term.name == "train")
    return any(each is None or terms[each].name != "train" for each in map(index.function_of, uses))
