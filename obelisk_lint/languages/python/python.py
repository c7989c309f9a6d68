"""From Python source to facts. Importing this module imports libcst."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar

import libcst as cst

from obelisk_lint.languages.python.facts import Earlier, Facts
from obelisk_lint.languages.python.limits import STRING_OR_COMMENT, verify_limits, verify_size
from obelisk_lint.languages.python.nodes import cheap_nodes
from obelisk_lint.languages.python.repairs import respelled, without_idle_punctuation
from obelisk_lint.languages.python.reuse import (
    KeptBody,
    ReusingVisitor,
    kept_bodies,
    without_bodies,
)
from obelisk_lint.languages.python.statements import StatementVisitor
from obelisk_lint.source import UnreadableError

_LONE_CARRIAGE_RETURN = re.compile(r"\r(?!\n)")
# A statement of the top level that follows an empty line.
_STRING_OR_CUT = re.compile(
    STRING_OR_COMMENT.pattern + r"|\n\r?\n(?=[\w@])(?!(?:else|elif|except|finally)\b)", re.DOTALL
)
_REJECTIONS = (cst.ParserSyntaxError, cst.CSTValidationError, cst.CSTLogicError, SyntaxError)
_Visitor = TypeVar("_Visitor", bound=StatementVisitor)


def read_facts(text: str, is_being_edited: bool = False) -> Facts:
    """If it `is_being_edited`, only the statements that are new since the last time are parsed."""
    return parse(text, StatementVisitor, shares_leaves=True, in_parts=is_being_edited)[1]


def revise_facts(text: str, earlier: Earlier, is_being_edited: bool = False) -> Facts:
    """The same as `read_facts`, without reading the functions that are as they were."""
    text = _checked(text)
    # If that fails, the whole text decides.
    with suppress(*_REJECTIONS, UnreadableError, ValueError, RecursionError):
        if kept := list(kept_bodies(earlier, text)):
            with cheap_nodes(shares_leaves=True):
                module = _parse_in_parts(text) if is_being_edited else _parse_around(text, kept)
            return ReusingVisitor(text, earlier.facts, kept).facts(module)
    return read_facts(text, is_being_edited)


def verify_syntax(text: str) -> None:
    """Of a text that is being edited. Reading its facts next takes no second parse."""
    with _as_unreadable(text := _checked(text)), cheap_nodes(shares_leaves=True):
        _parse_module(text, in_parts=True)


def parse(
    text: str,
    visitor_for: Callable[[str], _Visitor],
    shares_leaves: bool = False,
    in_parts: bool = False,
) -> tuple[_Visitor, Facts]:
    with _as_unreadable(text := _checked(text)):
        with cheap_nodes(shares_leaves):
            module, spelling = _parse_module(text, in_parts)
        visitor = visitor_for(spelling)
        facts = visitor.facts(module)
        # Whether a body is respelled depends on the rest of the file, so none can be used again.
        return visitor, facts if spelling == text else facts._replace(bodies=())


def _checked(text: str) -> str:
    verify_size(len(text))
    return _LONE_CARRIAGE_RETURN.sub("\n", text)


@contextmanager
def _as_unreadable(text: str) -> Iterator[None]:
    try:
        yield
    except _REJECTIONS as error:
        raise _syntax_error(text, error) from error
    except RecursionError as error:
        raise UnreadableError("its expressions are nested too deeply") from error


def _parse_module(text: str, in_parts: bool) -> tuple[cst.Module, str]:
    """The tree, and the text in which to find its tokens."""
    if in_parts:
        # A cut in the wrong place leaves a part that does not parse, and then the whole decides.
        with suppress(*_REJECTIONS, UnreadableError):
            return _parse_in_parts(text), text
    verify_limits(text)
    try:
        return cst.parse_module(text), text
    except _REJECTIONS:
        spelling = respelled(text)
        simpler = without_idle_punctuation(spelling)
        if simpler != text:
            with suppress(*_REJECTIONS):
                return cst.parse_module(simpler), spelling
        raise


def _parse_around(text: str, kept: Sequence[KeptBody]) -> cst.Module:
    verify_limits(text)
    return cst.parse_module(without_bodies(text, kept))


@lru_cache(maxsize=1)  # an editor's text has its syntax verified, and then its facts read
def _parse_in_parts(text: str) -> cst.Module:
    cuts = (match.end() for match in _STRING_OR_CUT.finditer(text) if match[0][0] == "\n")
    parts = (text[start:end] for start, end in pairwise([0, *cuts, len(text)]))
    return cst.Module([node for part in parts for node in _parse_part(part).body])


@lru_cache(maxsize=1024)
def _parse_part(text: str) -> cst.Module:
    verify_limits(text)
    return cst.parse_module(text)


def _syntax_error(text: str, error: Exception) -> UnreadableError:
    """Python's own parser words and places an error better than libcst does."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(text)
    except SyntaxError as better:
        return UnreadableError(
            f"syntax error: {better.msg}", better.lineno or 1, better.offset or 1
        )
    except (ValueError, RecursionError, MemoryError):
        pass
    if isinstance(error, cst.ParserSyntaxError):
        reason = f"the parser does not accept it: {error.message.splitlines()[0]}"
        return UnreadableError(reason, error.editor_line, error.editor_column)
    return UnreadableError(f"the parser does not accept it: {error}")
