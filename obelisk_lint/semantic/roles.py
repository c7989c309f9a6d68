"""What one file may do for its project: be started, start others, train or compile."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence, Set
from typing import NamedTuple

from obelisk_lint.languages.formats import Format
from obelisk_lint.languages.python.facts import Term
from obelisk_lint.project.notebooks import Notebook
from obelisk_lint.semantic.sources import Parsed
from obelisk_lint.source import Span

WORD = re.compile(r"\w+")

_STARTED_MODULE = re.compile(r"\b(\w+)\.py\b|(?<!\S)-m\s+(?:\w+\.)*(\w+)")
_COMMAND_LINES = frozenset(
    {"absl", "argparse", "click", "docopt", "fire", "hydra", "optparse", "typer", "tyro"}
    | {"argv", "parse_args"}
)
_DUMMY_INPUTS = frozenset({"rand", "randn", "randint", "ones", "zeros", "empty"})
# PyTorch's ways to ask for gradients, and the calls and hooks of libraries' trainers.
_GRADIENTS = frozenset(
    {"backward", "grad", "gradcheck", "hessian", "jacobian", "jacrev", "vjp", "optim"}
    | {"fit", "fit_one_cycle", "fine_tune", "learn"}
)
_FOR_A_TRAINER = frozenset({"optimizer", "training_step", "configure_optimizers"})
# A script or a manual may start a library's own command for training.
_TRAINING_WORDS = frozenset({"train", "trainer", "optimizer", "finetune"})
_BUILD_WORDS = frozenset({"cu", "cuh", "nvcc", "cmake", "cpp_extension"})


class FileRole(NamedTuple):
    has_a_main_test: bool = False
    self_tests: Sequence[Span] = ()  # the code under that test, if it only tries the file out
    starts: Set[str] = frozenset()  # the modules that it names as files, or to `python -m`
    trains: bool = False
    compiles: bool = False
    is_native: bool = False


def role_of_text(text: str, words: Set[str], kind: Format | None) -> FileRole:
    if kind is Format.NATIVE:
        return FileRole(compiles="nvcc" in words, is_native=True)  # a comment has the command
    compiles = kind in (Format.CMAKE, Format.MAKEFILE) or not words.isdisjoint(_BUILD_WORDS)
    trains = not _TRAINING_WORDS.isdisjoint(map(str.lower, words))
    return FileRole(starts=_started(text), trains=trains, compiles=compiles)


def role_of_python(parsed: Parsed) -> FileRole:
    index, source = parsed.index, parsed.source
    shell = [script.text for script, _ in source.scripts] if isinstance(source, Notebook) else []
    strings = "\n".join([*shell, *(term.name for _, term in index.of_kind("str"))])
    named = (term.name for _, term in index.of_kind("import", "member", "attribute", "global"))
    names = set(WORD.findall(" ".join(named)))
    trains = not names.isdisjoint(_GRADIENTS) or _calls_train(parsed) or _prepares_training(parsed)
    is_a_program = trains or "save" in names or not names.isdisjoint(_COMMAND_LINES)
    has_a_main_test = index.has_a_main_test()
    may_test_itself = has_a_main_test and not is_a_program and parsed.path.stem != "__main__"
    return FileRole(
        has_a_main_test,
        _self_tests(parsed) if may_test_itself else (),
        _started(strings),
        trains,
        not _BUILD_WORDS.isdisjoint([*names, *WORD.findall(strings)]),
    )


def _started(text: str) -> set[str]:
    return {file or module for file, module in _STARTED_MODULE.findall(text)}


def _self_tests(parsed: Parsed) -> list[Span]:
    """The code under each `__main__` test that makes up tensors of its own."""
    terms, tests = parsed.facts.terms, dict[int, int]()  # the test that each block is under
    for number, block in enumerate(parsed.facts.blocks):
        if block.parent in tests:
            tests[number] = tests[block.parent]
        elif block.kind == "then" and parsed.index.is_main_test(block.terms[0]):
            tests[number] = block.terms[0]
    under = defaultdict[int, list[Term]](list)
    for term in (each for each in terms if each.block in tests):
        under[tests[term.block]].append(term)
    return [
        parsed.source.span(terms[test].end, max(each.end for each in own))
        for test, own in under.items()
        if any(each.kind == "attribute" and each.name in _DUMMY_INPUTS for each in own)
    ]


def _prepares_training(parsed: Parsed) -> bool:
    """By a hook, by settings for a trainer, or with an input that needs a gradient."""
    terms, index = parsed.facts.terms, parsed.index
    own = list(index.of_kind("function", "keyword"))
    if not _FOR_A_TRAINER.isdisjoint([*parsed.facts.globals, *(term.name for _, term in own)]):
        return True
    asking = (i for i, term in own if term.matches("keyword", "requires_grad"))
    calls = (c for i in asking if terms[terms[i].inputs[0]].name != "False" for c in index.users[i])
    return any(terms[terms[call].inputs[0]].name != "Parameter" for call in calls)


def _calls_train(parsed: Parsed) -> bool:
    """A module's own `train` only passes a mode on."""
    terms, index = parsed.facts.terms, parsed.index
    uses = (i for i, term in index.of_kind("attribute", "member") if term.name == "train")
    return any(each is None or terms[each].name != "train" for each in map(index.function_of, uses))
