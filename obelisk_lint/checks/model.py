"""Findings and reports, as plain data that pickles and renders without opening a file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from obelisk_lint.atlas.model import Phase
from obelisk_lint.project.settings import Area
from obelisk_lint.source import Place, Span

Level = Literal["error", "warning", "note"]
Confidence = Literal["certain", "likely", "possible"]
Remedy = Literal["rewrite", "correct", "fallback", "none"]
Grade = Literal["A", "B", "C", "D", "E"]

# What a card says of an operator that the code reaches.
Standing = Literal["faulty", "unknown", "presumed", "measured"]

# Each of these starts with the one that matters most.
LEVELS: tuple[Level, ...] = ("error", "warning", "note")
CONFIDENCES: tuple[Confidence, ...] = ("certain", "likely", "possible")
STANDINGS: tuple[Standing, ...] = ("faulty", "unknown", "presumed", "measured")

REPEAT = "also at"  # the label of a related place that has the very same finding


class RuleText(NamedTuple):
    """A rule as its TOML file describes it."""

    id: str
    level: Level
    summary: str
    explanation: str
    remedy: str
    bad: str
    good: str
    card: str = ""  # the card on which the examples hold,
    target: str = ""  # or else the target; with neither, they hold for `inspect` alone
    file: str = "example.py"  # the name of the file that they are in


class Evidence(NamedTuple):
    """Who says so."""

    origin: str  # measured, published, derived, emulated or declared
    source: str = ""
    note: str = ""
    error: float | None = None  # relative to the largest magnitude in the reference


class InLibrary(NamedTuple):
    """The function of a library's that the user's line calls, and that leads to the operator."""

    package: str
    version: str | None
    function: str


class Reached(NamedTuple):
    """What the traces say of a finding."""

    calls: int  # 0: no run reached it
    stale: bool = False  # the line has changed since


class TraceSummary(NamedTuple):
    path: str
    backend: str
    emulated: bool
    torch: str
    ended: str
    calls: int
    left_out: int  # calls from files that were not checked
    stale_lines: int  # that have changed, or whose file is gone


class Unread(NamedTuple):
    """A package that is handed tensors, modules or a device, and is neither in a pack nor read."""

    package: str
    sites: int


class EnvironmentSummary(NamedTuple):
    path: str
    origin: str  # "--python", "settings", "VIRTUAL_ENV", "CONDA_PREFIX" or ".venv"
    problem: str = ""  # why no library was read from it


class Change(NamedTuple):
    """One edit of a port. The span is that of the file as it was."""

    path: str
    span: Span
    old: str
    new: str


class Rename(NamedTuple):
    """A file that a port gives another name. Its changes have the old one."""

    old: str
    new: str


class Port(NamedTuple):
    target: str
    requirement: str  # what the ported code needs, as a sentence
    changes: tuple[Change, ...]
    outcome: str = ""  # what became of them, as a sentence
    keeps_cuda: str = ""  # why the target is added beside CUDA, as a sentence; empty if it is not
    renames: tuple[Rename, ...] = ()

    @property
    def summary(self) -> str:
        number = len(self.renames)
        renamed = f"{number} {'file is' if number == 1 else 'files are'} renamed." if number else ""
        return " ".join(filter(None, (renamed, self.outcome, self.requirement, self.keeps_cuda)))


@dataclass(frozen=True, kw_only=True)
class Details:
    """What a rule may say of a place besides its message."""

    cause: str = ""  # findings of one rule with one cause are shown together
    title: str = ""  # the cause in a few words
    api: str | None = None
    operators: tuple[str, ...] = ()  # the one reached, then the one at fault if it is another
    phase: Phase | None = None
    when: str = ""  # the condition under which the operator is reached
    chain: tuple[str, ...] = ()  # from the API down to the operator at fault
    also: tuple[str, ...] = ()  # operators of the backward pass that fail for the same reason
    evidence: Evidence | None = None
    silent: bool = False  # the result is wrong, and nothing says so
    remedy: Remedy | None = None
    advice: str = ""  # what to write instead; code goes in backticks
    lifted_by: str | None = None  # a newer bundled stack that does not have the fault
    related: tuple[Place, ...] = ()
    uses: tuple[Span, ...] = ()  # the uses of a backend that it is about, whose edits are its fix
    through: InLibrary | None = None
    is_routine: bool = False  # one decision settles all in a project that have its message


@dataclass(frozen=True, kw_only=True)
class Finding(Details):
    rule: str
    level: Level
    confidence: Confidence
    message: str
    path: str
    span: Span
    card: str | None = None
    is_behind_a_test: bool = False  # for CUDA, which the program stops at or goes around
    call_path: tuple[Place, ...] = ()  # from the entry point down to the finding
    source_line: str | None = None  # the text of the span's first line
    source_column: int | None = None  # where the span starts in it, if not at `span.column`
    left_because: str = ""  # why `migrate` did not mend it
    fixes: tuple[Change, ...] = ()  # how it would; worked out only for SARIF
    area: Area = "program"
    trace: Reached | None = None  # None: there is no trace, or it cannot speak of this rule

    @property
    def place(self) -> Place:
        return Place(self.path, self.span)

    def at_each_place(self) -> list[Finding]:
        """Itself, and the repeats that it stands for."""
        if not (repeats := [each for each in self.related if each.label == REPEAT]):
            return [self]
        first = replace(self, related=())
        blank = replace(first, source_line=None, source_column=None, call_path=(), fixes=())
        return [first, *(replace(blank, path=p.path, span=p.span, uses=(p.span,)) for p in repeats)]

    @property
    def beyond_remedy(self) -> bool:
        """Whether this finding alone makes the grade D."""
        return self.level == "error" and (self.silent or self.remedy in (None, "none"))


class Suppression(NamedTuple):
    """One name in the brackets of a comment."""

    name: str  # of a rule or a family
    path: str
    span: Span
    lines: Span | None  # that it covers; None for the whole file
    source_line: str | None = None
    source_column: int | None = None


class SetAside(NamedTuple):
    """How many findings a report leaves out because the project asked it to."""

    ignored: int = 0  # by `select`, `ignore` or `per-file-ignores`
    suppressed: int = 0
    baselined: int = 0


class ModuleResult(NamedTuple):
    findings: tuple[Finding, ...]
    operators: Mapping[str, Mapping[str, Standing]] = {}  # by card, then by operator
    suppressions: tuple[Suppression, ...] = ()
    unread: tuple[tuple[str, Span], ...] = ()  # each package with a call of it
    untyped: tuple[tuple[str, Span], ...] = ()  # each card with a site of `Coverage.untyped`
    kernel_lines: int = 0
    is_a_script: bool = False


class Coverage(NamedTuple):
    """The operators that the code reaches on a card, by what the card says of them."""

    measured: int = 0  # measured as sound
    presumed: int = 0  # sound on other evidence
    faulty: int = 0
    unknown: tuple[str, ...] = ()
    untyped: int = 0  # the sites of unknown dtype where the card has a fault for some dtypes

    @property
    def total(self) -> int:
        return self.measured + self.presumed + self.faulty + len(self.unknown)


@dataclass(frozen=True, kw_only=True)
class CardSummary:
    name: str
    origin: str
    digest: str
    grade: Grade
    reason: str
    backend: str
    device: str
    stack: str
    torch: str | None
    notice: str | None
    coverage: Coverage
    is_bundled: bool = False  # so that its name finds it


@dataclass(frozen=True, kw_only=True)
class Report:
    command: str
    grade: Grade
    reason: str
    files_read: int
    files_unreadable: int
    cards: tuple[CardSummary, ...]
    findings: tuple[Finding, ...]  # by path, then position
    hidden: int  # findings below the confidence asked for
    rules: tuple[RuleText, ...]
    port: Port | None = None  # for `migrate`, whose findings are those on the ported code
    set_aside: SetAside = SetAside()  # noqa: RUF009 (a tuple)
    traces: tuple[TraceSummary, ...] = ()
    unread: tuple[Unread, ...] = ()  # the most used first
    environments: tuple[EnvironmentSummary, ...] = ()  # one for each project that has one
    files_left_out: int = 0  # the sources that `exclude` or .gitignore keeps from being read
    target: str | None = None  # the backend, where there is no card
    root: str = "."  # the folder that holds the projects
    kernel_lines: int = 0  # of CUDA C++ and its like
