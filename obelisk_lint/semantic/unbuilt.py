"""Finds the native sources that no build of a project can get to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path

from obelisk_lint.semantic.references import References
from obelisk_lint.semantic.roles import WORD

_User = tuple[Sequence[str], References]  # with the parts of its folder


def never_built(asked: Iterable[Path], files: Mapping[str, References]) -> set[Path]:
    """Among the `asked`. A source that is built may include others, so it counts as a build too."""
    if not (sources := [path for path in asked if files[str(path)].role.is_native]):
        return set()
    placed = [(Path(path).parent.parts, each) for path, each in files.items()]
    builds = [user for user in placed if user[1].role.compiles]
    is_built = cache(lambda folder: _is_within_reach(folder, builds))
    users = builds + [user for user in placed if user[1].role.is_native and is_built(user[0])]
    is_used = cache(lambda folder: _is_within_reach(folder, users))
    return {path for path in sources if not is_used(path.parent.parts)}


def _is_within_reach(folder: Sequence[str], users: Iterable[_User]) -> bool:
    """Of one in a folder above or below it, or of one that names the first step towards it."""
    for own, references in users:
        shared = len(
            list(takewhile(lambda pair: pair[0] == pair[1], zip(own, folder, strict=False)))
        )
        if shared in (len(own), len(folder)):
            return True
        if all(map(references.names, WORD.findall(folder[shared]))):
            return True
    return False
