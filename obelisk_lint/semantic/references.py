"""The names by which one file may reach definitions, in itself and in other files.

No value is inferred. An import that is not followed, as after a change of `sys.path`, must not
make its target look unused, so a name stands for every definition that has it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from obelisk_lint.languages.formats import Format
from obelisk_lint.languages.python.facts import Term
from obelisk_lint.project.notebooks import Notebook
from obelisk_lint.semantic.roles import WORD, FileRole, role_of_python, role_of_text
from obelisk_lint.semantic.sources import Parsed
from obelisk_lint.source import Span

ALWAYS = ""  # in place of a definition's name: code that is taken to run
UNNAMED_BASE = ""  # a metaclass or the like, which may register a class and those that extend it

_END_OF_A_DOTTED_NAME = re.compile(r"(?<=\w\.)\w+\b(?!\.\w)|\b\w+(?=\.\Z)")
_REFLECTION = frozenset({"globals", "locals", "vars", "eval", "exec"})
_LOADERS = frozenset(
    {"import_module", "__import__", "spec_from_file_location", "SourceFileLoader", "locate"}
)
_UNPICKLERS = frozenset({"torch", "pickle", "dill", "joblib"})
_FOUND_BY_NAME = ("test", "Test", "__")  # by pytest, and by Python
_TEST_HOOKS = re.compile(r"(setup|teardown)_?(module|function)", re.I)
# Their decorators and base classes keep no hold of a definition. Some of PyTorch's decorators do.
_INERT_PACKAGES = frozenset({"abc", "contextlib", "dataclasses", "functools", "typing"})
_TORCH_WRAPPERS = frozenset({"no_grad", "enable_grad", "inference_mode", "autocast", "compile"})


class References(NamedTuple):
    """Of one file. The keys are its top-level definitions and imported names, and `ALWAYS`."""

    foreign: Mapping[str, Set[str]]  # the names that each may take from any file
    own: Mapping[str, Set[str]] = {}  # this file's definitions that each uses
    bodies: Mapping[str, list[Span]] = {}  # what runs only if the definition is used
    imported: Set[str] = frozenset()  # the dotted names that may be modules, as written
    searched: Set[str] = frozenset()  # the modules and folders where it may look up any name
    spelled: Set[str] = frozenset()  # the modules that its strings may name to a loader
    has_a_loader: bool = False
    starred: Set[str] = frozenset()  # the modules all of whose names it takes over
    bases: Mapping[str, Set[str]] = {}  # of each top-level class, but for those that are inert
    role: FileRole = FileRole()

    def names(self, word: str) -> bool:
        return any(word in names for names in self.foreign.values())


def references_in_text(text: str, kind: Format | None) -> References:
    """Settings, scripts and manuals may name any definition."""
    words = set(WORD.findall(text))
    role = role_of_text(text, words, kind)
    return References({ALWAYS: words}, spelled=_modules_in(text), role=role)


def _modules_in(text: str) -> set[str]:
    return set(_END_OF_A_DOTTED_NAME.findall(text))


def references_in_python(parsed: Parsed) -> References:
    return _Finder(parsed).references()


class _Finder:
    def __init__(self, parsed: Parsed) -> None:
        self._parsed = parsed
        self._facts, self._index, self._terms = parsed.facts, parsed.index, parsed.facts.terms
        self._reflects = any(map(self._is_reflection, self._terms))
        self._has_a_loader = any(term.name in _LOADERS for term in self._terms)
        self._definitions: dict[int, str] = {}  # those that only a use of their name sets running
        self._bodies: defaultdict[str, list[Span]] = defaultdict(list)
        self._classes: list[int] = []  # at the top level
        self._owners = self._owners_of_blocks()
        self._imported_names = dict(self._waiting_imports())
        self._definitions |= self._imported_names

    def references(self) -> References:
        foreign, own = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        offered = self._offered()
        for index, term in enumerate(self._terms):
            if index not in offered:
                owner = self._imported_names.get(index) or self._owners[term.block]
                foreign[owner].update(self._foreign_names(index, term))
        source = self._parsed.source
        for script, _ in source.scripts if isinstance(source, Notebook) else ():
            foreign[ALWAYS].update(WORD.findall(script.text))
        for index, name in self._definitions.items():
            for user in self._users_of(index):
                own[user].add(name)
        starred = {self._terms[i].name.rpartition(".")[2] for i in self._facts.star_imports}
        return References(
            dict(foreign),
            dict(own),
            {name: self._bodies[name] for name in self._definitions.values()},
            set(self._imported()),
            set(self._searched()).union(starred if self._reflects else ()),
            set[str]().union(*(_modules_in(term.name) for _, term in self._index.of_kind("str"))),
            self._has_a_loader,
            starred,
            self._bases(),
            role_of_python(self._parsed),
        )

    def _owners_of_blocks(self) -> list[str]:
        """A class's own statements run when it is defined, and only its methods wait for a use."""
        owners, outermost = [ALWAYS], dict[int, int]()
        for number, block in enumerate(self._facts.blocks[1:], 1):
            owner, top = owners[block.parent], outermost.get(block.parent)
            if top is None and block.kind in ("function", "class"):
                top = block.terms[0]
                self._classes += [top] if block.kind == "class" else []
                if self._waits_for_a_use(top):
                    self._definitions[top] = self._terms[top].name
            if top is not None:
                outermost[number] = top
            if top in self._definitions and block.kind == "function" and owner == ALWAYS:
                owner = self._definitions[top]
                self._bodies[owner].append(self._body_of(block.terms[0]))
            owners.append(owner)
        return owners

    def _waits_for_a_use(self, index: int) -> bool:
        """A decorator may register it."""
        name = self._terms[index].name
        if self._reflects or not name.isidentifier() or name.startswith(_FOUND_BY_NAME):
            return False
        definition = self._facts.functions.get(index) or self._facts.classes[index]
        return not _TEST_HOOKS.fullmatch(name) and all(map(self._only_wraps, definition.decorators))

    def _only_wraps(self, decorator: int) -> bool:
        term = self._terms[decorator]
        named = self._index.origin(term.inputs[0] if term.kind == "call" else decorator)
        package, name = self._package_of(named), self._terms[named].name
        return package in _INERT_PACKAGES or (package == "torch" and name in _TORCH_WRAPPERS)

    def _waiting_imports(self) -> Iterator[tuple[int, str]]:
        """To import a name is not yet to use it, unless a pickle may look for it here."""
        loads = (*self._index.attributes.get("load", ()), *self._index.attributes.get("loads", ()))
        if self._reflects or not _UNPICKLERS.isdisjoint(map(self._package_of, loads)):
            return
        for index, term in self._index.of_kind("member"):
            if self._owners[term.block] == ALWAYS:
                yield index, term.name

    def _offered(self) -> set[int]:
        """The terms that make up `__all__`, which is no use of its names either."""
        found = [self._facts.globals["__all__"]] if "__all__" in self._facts.globals else []
        for index in found:
            if self._terms[index].kind in ("list", "tuple", "inplace", "binary"):
                found += (each for each in self._terms[index].inputs if each < index)
        return {index for index in found if self._terms[index].kind == "str"}

    def _bases(self) -> dict[str, set[str]]:
        found = defaultdict[str, set[str]](set)
        for index in self._classes:
            found[self._terms[index].name].update(self._bases_of(index))
        return dict(found)

    def _bases_of(self, index: int) -> Iterator[str]:
        cls = self._facts.classes[index]
        if "__init_subclass__" in cls.members or index in self._with_a_metaclass:
            yield UNNAMED_BASE
        for base in cls.bases:
            term, package = self._terms[self._index.origin(base)], self._package_of(base)
            if package not in ("torch", *_INERT_PACKAGES) and not term.matches("global", "object"):
                is_named = term.kind in ("class", "member", "attribute", "global")
                yield term.name if is_named else UNNAMED_BASE

    @cached_property
    def _with_a_metaclass(self) -> set[int]:
        """The terms of a class's header come right after its own."""
        pairs = pairwise(
            e
            for e in self._index.of_kind("class", "keyword")
            if e[1].kind == "class" or e[1].name == "metaclass"
        )
        return {index for (index, _), (_, following) in pairs if following.kind == "keyword"}

    def _body_of(self, index: int) -> Span:
        """A call among the defaults is made when the function is defined."""
        term, function = self._terms[index], self._facts.functions[index]
        signature = (t for t in self._terms[index : function.end] if t.block == term.block)
        start = max((each.end for each in signature if each.kind == "call"), default=term.start)
        return self._parsed.source.span(start, function.stop)

    def _foreign_names(self, index: int, term: Term) -> list[str]:
        if term.kind == "str":
            return WORD.findall(term.name)
        is_taken = term.kind in ("member", "attribute") and self._package_of(index) != "torch"
        return [term.name] if is_taken or term.kind == "global" else []

    def _users_of(self, definition: int) -> Iterator[str]:
        aliases, name = set(self._index.aliases(definition)), self._definitions[definition]
        users = (user for each in aliases for user in self._index.users[each])
        yield from (self._owners[self._terms[user].block] for user in users if user not in aliases)
        yield from (user for each in aliases for user in self._subclasses.get(each, ()))
        names = (other for each in aliases for other in self._index.exported_names.get(each, ()))
        if any(other != name for other in names) or not aliases.isdisjoint(self._held):
            yield ALWAYS

    @cached_property
    def _held(self) -> set[int]:
        """Defaults, decorators, annotations and the like, which are no term's inputs."""
        held = {*self._index.defaults, *self._index.decorated}
        for function in self._facts.functions.values():
            annotations = function.annotation, *(each.annotation for each in function.parameters)
            held.update(function.yields, (each for each in annotations if each is not None))
        for cls in self._facts.classes.values():
            held.update(cls.members.values())
        return held

    @cached_property
    def _subclasses(self) -> Mapping[int, list[str]]:
        """For each term that is a base, the code that needs its methods."""
        found = defaultdict(list)
        for index, cls in self._facts.classes.items():
            for base in cls.bases:
                around = self._owners[self._terms[index].block]
                found[base].append(self._definitions.get(index, around))
        return found

    def _imported(self) -> Iterator[str]:
        for _, term in self._index.of_kind("import"):
            yield term.name
        for _, term in self._index.of_kind("member"):
            source = self._terms[term.inputs[0]].name
            yield source + "." * (not source.endswith(".")) + term.name

    def _searched(self) -> Iterator[str]:
        """A computed import is of a module that is near."""
        if self._has_a_loader:
            yield self._parsed.path.parent.name
            yield from (w for _, t in self._index.of_kind("str") for w in WORD.findall(t.name))
        for index, term in self._index.of_kind("import", "member", "attribute"):
            if self._package_of(index) in (None, "torch", "sys"):
                continue
            if self._is_handed_on(index) or (self._reflects and not self._is_only_a_source(index)):
                yield term.name.rpartition(".")[2]

    def _is_only_a_source(self, index: int) -> bool:
        """As `a` is in `from a import b`, which binds no `a`."""
        return {self._terms[user].kind for user in self._index.users[index]} == {"member"}

    def _is_handed_on(self, index: int) -> bool:
        aliases = self._index.aliases(index)
        uses = ((a, u) for a in aliases for u in self._index.users[a] if u not in aliases)
        return not self._held.isdisjoint(aliases) or any(
            self._terms[user].name == "__dict__"
            or self._terms[user].kind not in ("attribute", "member", "call")
            or alias in self._terms[user].inputs[1:]
            for alias, user in uses
        )

    def _package_of(self, index: int) -> str | None:
        """Of the import that a dotted name starts from."""
        term = self._terms[self._index.origin(index)]
        while term.kind in ("attribute", "member"):
            source = self._index.origin(term.inputs[0])
            if source >= index:  # `node = node.next` in a loop leads nowhere
                return None
            index, term = source, self._terms[source]
        return term.name.partition(".")[0] if term.kind == "import" else None

    def _is_reflection(self, term: Term) -> bool:
        """Whether it can look up the file's own names, as `fire.Fire()` does for its commands."""
        if term.matches("attribute", "modules"):
            return self._package_of(term.inputs[0]) == "sys"
        is_a_builtin = term.kind == "global" and term.name in _REFLECTION
        return is_a_builtin or term.matches("import", "fire")
