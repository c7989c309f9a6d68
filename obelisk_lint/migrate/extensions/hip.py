"""Ports what PyTorch's hipify leaves of C++, so that it compiles for CUDA as it did."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from obelisk_lint.backends.toolkits import Counterpart
from obelisk_lint.backends.toolkits.hipcc import ANY_ARGUMENTS, hipify_table
from obelisk_lint.languages.branches import Arm
from obelisk_lint.languages.cuda.hip import find_hip_faults
from obelisk_lint.languages.cuda.tokens import TokenList, directive_name
from obelisk_lint.languages.formats import written_for
from obelisk_lint.languages.hip_facts import Construct, NotHipified, NvccConstruct
from obelisk_lint.migrate.destination import Destination
from obelisk_lint.migrate.edits import Edit, insert
from obelisk_lint.migrate.outcome import Hold, Left, Orders, Outcome
from obelisk_lint.migrate.reasons import reason

_ON_ROCM = "#ifdef USE_ROCM"  # which cpp_extension defines for every source (COMMON_HIP_FLAGS)
_LINE_END = re.compile(r"\r\n?|\n")


def port_beside_hipify(text: str, path: Path, to: Destination, orders: Orders) -> Outcome:
    if written_for(path):
        return Outcome()
    source, table, outcome = TokenList(text, is_ported=False), hipify_table(), Outcome()
    find_hip_faults(source, path)
    lines, names, includes = _Directives(source), dict[str, list[int]](), dict[int, str]()
    for fact, start, end, reach in source.branches.facts():
        match fact if reach is None or to.target.name in reach else None:
            case NotHipified(name, True) if own := table.headers[name].name:
                includes[bisect_left(source.starts, start)] = own
            case NotHipified(name, False) if orders.sources.declared.supplies(name):
                outcome.left.append(Left(start, end, "CUDA", Hold(reason("hip-supplied"))))
            case NotHipified(name, False) if table.names[name].name:
                names.setdefault(name, []).append(bisect_left(source.starts, start))
            case NotHipified(name) if name not in names:
                names[name] = []  # so that it is listed once
                outcome.left.append(Left(start, end, "CUDA", Hold(reason("hip-lacks"))))
            case NvccConstruct(construct):
                outcome.edits += _mended(construct, text[start:end], start)
    outcome.edits += lines.alternatives(includes)
    if uses := sorted(index for each in names.values() for index in each):
        used = {name: table.names[name] for name in names if names[name]}
        outcome.edits.append(lines.before_all(uses, _definitions(used)))
    return outcome


def _mended(construct: Construct, code: str, start: int) -> list[Edit]:
    if construct == "kernel-pointer":
        return [insert(start, "(const void*)")]
    return [Edit(start, start + len(code), f"({code})")]


def _definitions(names: Mapping[str, Counterpart]) -> list[str]:
    """The lines that give CUDA's names HIP's meaning. A namespace serves all of its members."""
    lines = [f"#include <{header}>" for header in sorted({each.header for each in names.values()})]
    for name, own in sorted(names.items()):
        if name == "cuda::std":
            lines.append(f"namespace cuda {{ namespace std = ::{own.name}; }}")
        elif name.partition("::")[0] == "cub":
            lines.append(f"namespace cub = {own.name.partition('::')[0]};")
        elif name + ANY_ARGUMENTS in hipify_table().names:
            lines.append(f"#define {name}{ANY_ARGUMENTS} {own.name}")
        else:
            lines.append(f"#define {name} {own.name}")
    return list(dict.fromkeys(lines))


class _Directives:
    """Writes whole lines of the preprocessor's."""

    def __init__(self, source: TokenList) -> None:
        self._source = source
        self._newline = found[0] if (found := _LINE_END.search(source.text)) else "\n"

    def alternatives(self, includes: Mapping[int, str]) -> Iterator[Edit]:
        """Each run of these includes gets one `#ifdef`, with HIP's headers in it."""
        source, run = self._source, list[int]()
        for index in sorted(includes):
            run.append(index)
            if source.directives[index] + 1 not in includes:
                own = dict.fromkeys(f"#include <{includes[each]}>" for each in run)
                yield self._above(run[0], [_ON_ROCM, *own, "#else"])
                yield self._below(index, ["#endif"])
                run = []

    def before_all(self, uses: Sequence[int], lines: Sequence[str]) -> Edit:
        """After the last include that is at the top level, and that all these tokens follow."""
        source, block = self._source, [_ON_ROCM, *lines, "#endif"]
        around = set.intersection(*map(_arms_around, {source.branch_of[each] for each in uses}))
        index, anchor, follows_an_include = 0, None, False
        while index < uses[0]:
            end, word = source.directives.get(index, index), directive_name(source.tokens[index])
            follows_an_include = word == "include" or (follows_an_include and end > index)
            is_shared = end + 1 < len(source.tokens) and source.branch_of[end + 1] in around
            if end < uses[0] and is_shared and follows_an_include and word in ("include", "endif"):
                anchor = index
            index = max(end, source.partner.get(index, index)) + 1
        return self._above(0, block) if anchor is None else self._below(anchor, block)

    def _above(self, index: int, lines: Sequence[str]) -> Edit:
        """The token keeps its indentation, which the new lines share."""
        text, start = self._source.text, self._source.starts[index]
        line = text[text.rfind(self._newline[-1], 0, start) + 1 : start]
        gap = self._newline + (line if line.isspace() else "")
        return insert(start, gap * bool(line.strip()) + "".join(each + gap for each in lines))

    def _below(self, directive: int, lines: Sequence[str]) -> Edit:
        end = self._source.starts[self._source.directives[directive]]
        return insert(end, "".join(self._newline + each for each in lines))


def _arms_around(arm: Arm | None) -> set[Arm]:
    found = set()
    while arm:
        found.add(arm)
        arm = arm.parent
    return found
