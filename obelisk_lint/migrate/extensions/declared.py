"""What the project's other C++ declares, as far as the port of one file needs it."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from obelisk_lint.backends.toolkits.hipcc import hipify_table
from obelisk_lint.languages.cuda.declarations import Declarations
from obelisk_lint.languages.cuda.dependent import ClassMembers
from obelisk_lint.languages.cuda.tokens import TokenList
from obelisk_lint.project.files import decode_loosely, read_bytes
from obelisk_lint.source import UnreadableError


class ProjectDeclarations:
    """Of all its files: a template may be given a class that its own file never includes."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._files = list(files)

    def has_type(self, owner: str, member: str) -> bool:
        return self._found[0].has_type(owner, member)

    def supplies(self, name: str) -> bool:
        """Whether it gives a name of CUDA's some other meaning than HIP's counterpart."""
        return name in self._found[1]

    @cached_property
    def _found(self) -> tuple[ClassMembers, set[str]]:
        members, supplied, names = ClassMembers(), set(), hipify_table().names
        for path in self._files:
            with suppress(UnreadableError):
                source = TokenList(decode_loosely(read_bytes(path)), is_ported=False)
                members.add(source, declarations := Declarations(source))
                supplied |= {
                    name
                    for name, at, scope, _ in declarations.found
                    if name in names and not scope.is_local
                    if source.at(at + 1) != names[name].name
                }
        return members, supplied
