"""Ports a piece of C++ with the codemod that the target's toolkit asks for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from obelisk_lint.languages.formats import written_for
from obelisk_lint.migrate.destination import Destination
from obelisk_lint.migrate.extensions.clang import edits_for_clang
from obelisk_lint.migrate.extensions.hip import port_beside_hipify
from obelisk_lint.migrate.extensions.renaming import port_by_renaming
from obelisk_lint.migrate.extensions.sources import cuda_files_in
from obelisk_lint.migrate.outcome import Hold, Left, Orders, Outcome
from obelisk_lint.migrate.reasons import reason
from obelisk_lint.source import Extent

_CODEMODS: dict[str, Callable[[str, Path, Destination, Orders], Outcome]] = {
    "rename": port_by_renaming,
    "hipify": port_beside_hipify,
}


def ports_native_code(to: Destination) -> bool:
    return to.target.toolkit.port in _CODEMODS


def port_native(text: str, path: Path, to: Destination, orders: Orders) -> Outcome:
    """The text is all of the file at `path`, or a string in it. Offsets are those of the text."""
    if orders.left is not None:
        return Outcome(left=list(orders.left))
    if not ports_native_code(to):
        return Outcome()
    outcome, port = _CODEMODS[to.target.toolkit.port](text, path, to, orders), written_for(path)
    is_left_for_cuda = orders.adds_a_branch and not to.target.speaks_cuda
    if to.target.toolkit.is_clang and port in (None, to.target.name) and not is_left_for_cuda:
        outcome.edits += edits_for_clang(text, bool(port), to.target, orders.sources.declared)
    return outcome


def old_file_names(text: str, outcome: Outcome, orders: Orders, is_script: bool) -> Iterator[Left]:
    """The places that still name a renamed file. Outside a script, they are ends of strings."""
    if not orders.renamed or orders.left is not None:
        return
    names, covers = {path.name for path in orders.renamed}, outcome.coverage()
    for name, end in cuda_files_in(text):
        place = Extent(end - len(name), end)
        if name in names and (is_script or text.startswith(("'", '"'), end)) and not covers(place):
            yield Left(*place, "CUDA", Hold(reason("renamed-file")))
