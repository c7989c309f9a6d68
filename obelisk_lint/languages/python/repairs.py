"""Valid Python that libcst rejects, spelled so that it does not. Tried only after a rejection."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from obelisk_lint.languages.python.limits import STRING_OR_COMMENT

_STRINGS_IN_A_ROW = 1_000  # libcst gives up at 3,000

# These match the masked text, where a string is a `"` and as many `_` as it takes.
_STRING = re.compile(r'"_*')
_BETWEEN_STRINGS = re.compile(r"[\s\\#]*[A-Za-z]{0,2}")
_TEMPLATE_PREFIX = re.compile(r'\b(?:t|tr|rt)"', re.IGNORECASE)
_BACKSLASH_LINES = re.compile(
    r"(?<!\\\n)(?<!\\\r\n)^(?P<first>[ \t]*)(?:\\\r?\n(?P<last>[ \t]*))+", re.MULTILINE
)
_ANNOTATED_TARGET = re.compile(
    r'(?:^|[;:])[ \t]*(?P<open>\([( \t]*)[\w.]+(?:\[[\w"., ]*\])*(?P<close>[) \t]*\))[ \t]*:(?!=)',
    re.MULTILINE,
)


def respelled(text: str) -> str:
    """The same length, so that positions hold. The visitor must read this text too."""
    masked, characters = _masked(text), list(text)
    for offset in _room_for_a_plus(masked):
        characters[offset] = "+"
    # Adjacent t-strings fail, and an f-string gives the same facts.
    for prefix in _TEMPLATE_PREFIX.finditer(masked):
        characters[prefix.start() + prefix[0].lower().index("t")] = "f"
    return "".join(characters)


def without_idle_punctuation(text: str) -> str:
    """For the parser alone: the visitor finds each token in the text, past any punctuation."""
    masked = _masked(text)
    cuts = [
        (match.end("first"), match.end() if match["first"] else match.start("last"))
        for match in _BACKSLASH_LINES.finditer(masked)
    ]
    for match in _ANNOTATED_TARGET.finditer(masked):  # `(x): int = 1`
        if match["open"].count("(") == match["close"].count(")"):
            cuts += [match.span("open"), match.span("close")]
    return cut_out(text, sorted(cuts))


def cut_out(text: str, cuts: Iterable[tuple[int, int]], filler: str = "") -> str:
    """The cuts are in order, and the filler takes the place of each."""
    edges = [0, *chain.from_iterable(cuts), len(text)]
    return filler.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _masked(text: str) -> str:
    def mask(match: re.Match[str]) -> str:
        length = len(match[0])
        return "#" * length if match[0].startswith("#") else '"'.ljust(length, "_")

    return STRING_OR_COMMENT.sub(mask, text)


def _room_for_a_plus(masked: str) -> Iterator[int]:
    """Where to cut a long row of adjacent strings into a sum of shorter ones."""
    in_a_row = end = 0
    for string in _STRING.finditer(masked):
        in_a_row = in_a_row + 1 if _BETWEEN_STRINGS.fullmatch(masked, end, string.start()) else 0
        if in_a_row >= _STRINGS_IN_A_ROW and masked[end].isspace():
            yield end
            in_a_row = 0
        end = string.end()
