"""The rules about what a project imports and installs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from urllib.parse import unquote

from obelisk_lint.backends import are_few, targets
from obelisk_lint.backends.model import Releases
from obelisk_lint.base.resources import data_folder
from obelisk_lint.cards import Card, load_card
from obelisk_lint.cards.store import release, stack_names
from obelisk_lint.checks.cuda_uses import possible_backends
from obelisk_lint.checks.least_torch import Shortfall, shortfall
from obelisk_lint.checks.model import Level
from obelisk_lint.checks.packages import (
    Package,
    allows,
    applies_on,
    package_imported,
    package_named,
    pin_of,
    reaches,
    versions_allowed,
)
from obelisk_lint.checks.plugin import Context, Family, Handling, Hit
from obelisk_lint.checks.wording import listing
from obelisk_lint.languages.facts import CondaCudaBuild, PackageIndex, Requirement
from obelisk_lint.semantic.extensions.matching import member_of
from obelisk_lint.semantic.model import Mention
from obelisk_lint.semantic.uses.occurrences import Occurrence, occurrences_of
from obelisk_lint.source import Place

_HANDLING = Handling(excused_in={"development": "It is needed only for development."})

family = Family(data_folder("rules") / "dependency.toml", _HANDLING)

_IMPORTERS = ("importlib.import_module", "importlib.__import__")
_CUDA_RUNTIMES = frozenset({"pytorch-cuda", "pytorch-gpu", "cudatoolkit", "cuda-toolkit", "cuda"})
_CUDA_LABEL = re.compile(r"(?<![a-z0-9])cu(\d{2,3}(?!\d)|\$)")
_WITH_AN_OLDER_TORCH = {
    "requirement": "Installing it fails, or replaces the card's PyTorch.",
    "source": "It switches PyTorch off, and then loads no model.",
    "extra": "Only its extra `torch` says so: it installs, and may fail when it is used.",
}

_Required = Occurrence[Requirement]


@family.rule("dependency.cuda-import")
def cuda_import(context: Context) -> Iterator[Hit]:
    if not context.leaves_nvidia:
        return
    found: defaultdict[tuple[Package, str, bool], list[Mention]] = defaultdict(list)
    tested = set()  # the modules without which pytest skips the rest of the file
    # The project may be the very package, and have been ported.
    ported = [each for each in context.graph.extensions if context.target in each.vendors]
    for mention in context.mentions:
        names = (n for n in _imported_by(mention) if all(member_of(e, n) is None for e in ported))
        for package, module in filter(None, map(package_imported, names)):
            if mention.name == "pytest.importorskip":
                tested.add(module)
            else:
                is_retried = mention.guard.is_the_last_try and (package, module, True) in found
                is_optional = module in tested or _is_optional(context, mention, is_retried)
                found[package, module, is_optional].append(mention)
    for (package, module, is_optional), (first, *others) in found.items():
        if hit := _import_hit(context, first, package, module, is_optional):
            lines = {other.span.row: other.span for other in others}
            lines.pop(first.span.row, None)
            again = (Place(context.graph.path, span, "imported here") for span in lines.values())
            yield replace(hit, cause=module, related=tuple(again))


def _imported_by(mention: Mention) -> list[str]:
    if mention.name in (*_IMPORTERS, "pytest.importorskip") and mention.use == "call":
        given = mention.argument(0, "name")
        return [str(given.constants[0])] if given and len(given.constants) == 1 else []
    return [mention.name] if mention.use == "import" else []


def _is_optional(context: Context, mention: Mention, is_retried: bool) -> bool:
    """It `is_retried` if a handler imports the package again, as under an older name."""
    is_deferred = context.graph.owner(mention).kind == "function" and not mention.guard.always_runs
    return is_deferred or (mention.guard.conditional if is_retried else mention.guard.is_optional)


def _import_hit(
    context: Context, mention: Mention, package: Package, module: str, is_optional: bool
) -> Hit | None:
    target, where = context.target or "", context.backend.title
    if target in package.works:
        return None
    if build := package.builds.get(target):
        message = f"On {where}, `{module}` has to come from {build}."
        title = f"{module} needs another build"
        return Hit(mention, message, level="note", title=title, advice=f"Install {build}.")
    if build := package.partly.get(target):
        message = f"On {where}, `{module}` comes only from {build}."
        level: Level = "note" if is_optional else "warning"
        title = f"{module} is there for only some cards"
        return Hit(mention, message, level=level, title=title, advice=package.instead)
    problem = f"`{module}` does not work on {_lacking(context, package)}: {package.fails}."
    if is_optional or _is_widely_supported(context, package):
        message = f"{problem} The import is optional." if is_optional else problem
        title = f"{module} is not available everywhere"
        return Hit(mention, message, level="note", title=title, advice=package.instead)
    return Hit(
        mention,
        f"{problem} It is imported unconditionally.",
        title=f"{module} needs CUDA",
        remedy="none",
        advice=f"{package.instead} To keep it for CUDA, import it under `try` or a test.",
    )


def _lacking(context: Context, package: Package) -> str:
    """The target, or else the backends that have no build of the package."""
    if context.target is not None or package.needs_nvidia:
        return context.backend.title
    return listing(_unsupported(package), limit=5) or "other accelerators in its default build"


def _unsupported(package: Package) -> list[str]:
    served = {"cuda", *package.works, *package.builds}
    return [target.title for name, target in targets().items() if name not in served]


def _is_widely_supported(context: Context, package: Package) -> bool:
    return context.target is None and are_few(len(_unsupported(package)))


# A frozen environment lists a dozen of NVIDIA's libraries, which all came with one package.
@family.rule("dependency.cuda-requirement", handling=_HANDLING._replace(folds="file"))
def cuda_requirement(context: Context) -> Iterator[Hit]:
    if not context.leaves_nvidia:
        return
    for use in context.occurrences(Requirement):
        package = None if use.fact.name in _CUDA_RUNTIMES else package_named(use.fact.name)
        if package is None or not applies_on(use.fact, context.backend):
            continue
        if (hit := _requirement_hit(context, use, package)) is None:
            continue
        if _is_chosen(use):
            yield replace(hit, message=f"{hit.message} It is optional here.", level="note")
        else:
            yield replace(hit, level="note") if _is_widely_supported(context, package) else hit


def _is_chosen(use: _Required) -> bool:
    return use.fact.is_optional or use.guard.conditional


def _requirement_hit(context: Context, use: _Required, package: Package) -> Hit | None:
    target, where = context.target or "", context.backend.title
    name = use.fact.name
    level: Level = "warning" if package.installs_on(context.backend) else "error"
    if target in package.works:
        oldest, pin = package.works[target], pin_of(use.fact)
        if reaches(pin, oldest):
            return None
        message = f"{name} supports {where} from version {oldest}, which `{pin}` rules out."
        title, advice = "is too old", f"Require `{name}>={oldest}`."
    elif build := package.builds.get(target):
        if _has_own_build(context, use):
            return None
        message = f"This installs the default build of {name}, which does not run on {where}."
        level, title, advice = "warning", "needs another build", f"Install {build}."
    else:
        message = f"{name} does not work on {_lacking(context, package)}: {package.fails}."
        title, advice = "needs CUDA", f"{package.instead} To keep it for CUDA, make it an extra."
        if target in package.partly:
            message += f" Some cards can use {package.partly[target]}."
    title = f"{package.name} {title}"
    return Hit(use, message, level=level, cause=title, title=title, remedy="none", advice=advice)


def _has_own_build(context: Context, use: _Required) -> bool:
    """Whether the file points to the vendor's build, or lists what the vendor's users install."""
    indexes = [index.fact.url for index in context.occurrences(PackageIndex)]
    sources = " ".join([use.fact.specifier, use.fact.url, *indexes]).lower()
    words = context.backend.words
    plugins = {f"{use.fact.name}-{word}" for word in (context.target, *words.packages)}
    required = (each.fact for each in context.occurrences(Requirement) if not each.fact.is_optional)
    return (
        not use.guard.admits("cuda")
        or any(word in sources for word in words.builds)
        or any(each.name in plugins for each in required)
    )


@family.rule("dependency.cuda-build", handling=_HANDLING._replace(folds="file"))
def cuda_build(context: Context) -> Iterator[Hit]:
    if not context.leaves_nvidia:
        return
    cannot = f"which cannot use {context.backend.title}"
    lines = set()  # a command that says it twice is one finding
    for use in context.occurrences(Requirement):
        if not applies_on(use.fact, context.backend):
            continue
        if use.fact.name in _CUDA_RUNTIMES:
            message = f"`{use.fact.name}` selects the CUDA build of PyTorch, {cannot}."
        elif _CUDA_LABEL.search(unquote(use.fact.specifier or use.fact.url)) and _runs_on_target(
            context, use
        ):
            message = f"This asks for the CUDA build of {use.fact.name}, {cannot}."
        else:
            continue
        if (line := (use.span.cell, use.span.row)) not in lines:
            yield Hit(use, message, level="note" if _is_chosen(use) else None, remedy="none")
        lines.add(line)
    indexes = [
        each for each in context.occurrences(PackageIndex) if _CUDA_LABEL.search(each.fact.url)
    ]
    builds = context.occurrences(CondaCudaBuild)
    for source, name in [*((i, i.fact.url) for i in indexes), *((b, b.fact.build) for b in builds)]:
        if (source.span.cell, source.span.row) not in lines:
            level: Level = "note" if source.guard.conditional else "warning"
            yield Hit(source, f"`{name}` supplies CUDA builds, {cannot}.", level=level)


def _runs_on_target(context: Context, use: _Required) -> bool:
    """A package that does not run there is reported by `dependency.cuda-requirement`."""
    package = package_named(use.fact.name)
    return package is None or context.target in package.works


@family.rule("dependency.torch-pin", yields_to=("dependency.cuda-build",))
def torch_pin(context: Context) -> Iterator[Hit]:
    if not context.leaves_nvidia:
        return
    for backend in possible_backends(context):
        needed = [
            use
            for use in occurrences_of(context.graph, Requirement)
            if not _is_chosen(use)
            and use.guard.admits(backend.name)
            and applies_on(use.fact, backend)
        ]
        if pinned := [use for use in needed if use.fact.name == "torch" and pin_of(use.fact)]:
            stack = backend.releases
            plugins = [use for use in needed if use.fact.name == stack.plugin]
            for use in pinned:
                hit = _against_plugins(context, use, stack, plugins)
                if hit := hit or (_against_stack(context, use, stack) if context.target else None):
                    yield hit


def _against_plugins(
    context: Context, use: _Required, stack: Releases, plugins: list[_Required]
) -> Hit | None:
    pin = pin_of(use.fact)
    releases = [v for plugin in plugins for v in versions_allowed(pin_of(plugin.fact))]
    built_for = [stack.torch_for(release) for release in releases]
    if not built_for or any(torch is None or allows(pin, torch) for torch in built_for):
        return None
    plugin = f"{stack.plugin}{pin_of(plugins[0].fact)}"
    return Hit(
        use,
        f"`{plugin}` is built for PyTorch {built_for[0]}, which `torch{pin}` rules out. "
        "The installation fails, or the plug-in does not load.",
        cause=stack.plugin,
        title=f"torch and {stack.plugin} do not match",
        remedy="none",
        advice=f"Require `torch=={built_for[0]}`, or a {stack.plugin} that matches.",
        related=(Place(context.graph.path, plugins[0].span, "the plug-in"),),
    )


def _against_stack(context: Context, use: _Required, stack: Releases) -> Hit | None:
    pin, where = pin_of(use.fact), context.backend.title
    if not reaches(pin, stack.oldest):
        message = f"PyTorch supports {where} from {stack.oldest}, which `torch{pin}` rules out."
        return Hit(use, message, remedy="none", advice=f"Require `torch>={stack.oldest}`.")
    versions = [context.torch.partition("+")[0]] if context.torch else list(stack.torch.values())
    if not versions or any(allows(pin, version) for version in versions):
        return None
    owner = context.card.name if context.card else stack.plugin
    message = f"`torch{pin}` rules out the PyTorch that {owner} comes with: {listing(versions)}."
    advice = f"Widen the requirement so that it allows {versions[-1]}."
    if context.card and (fitting := _fitting_card(context.card, pin)):
        message += f" The card {fitting} fits it better."
        advice += f" Or use that release, and check with `--card {fitting}`."
    allowed = versions_allowed(pin)
    later = [r for r in stack.later if any(version.startswith(f"{r}.") for version in allowed)]
    if later and not context.torch:
        message += f" It needs a later release, such as {later[0]}, which has no bundled card."
    elif not stack.plugin:
        message += " Another build will be installed, for which the card's answers may not hold."
    else:
        message += " Installing it replaces the PyTorch that the plug-in needs."
        return Hit(use, message, remedy="none", advice=advice)
    return Hit(use, message, level="warning", advice=advice)


def _fitting_card(card: Card, pin: str) -> str | None:
    """The newest whose PyTorch the pin allows. A patch release has the card of its minor one."""
    stacks = [load_card(name) for name in reversed(stack_names(card.backend))]
    minors = {release(version)[:2] for version in versions_allowed(pin)} - {release(card.torch)[:2]}
    exact = (each for each in stacks if allows(pin, each.torch or ""))
    near = (each for each in stacks if release(each.torch)[:2] in minors)
    return next((each.name for each in chain(exact, near)), None)


@family.rule("dependency.newer-torch", yields_to=("dependency.cuda-requirement",))
def newer_torch(context: Context) -> Iterator[Hit]:
    if context.target is None or context.release is None or not context.leaves_nvidia:
        return
    torch = context.release.partition("+")[0]
    for use in context.occurrences(Requirement):
        if use.fact.url or not applies_on(use.fact, context.backend):
            continue
        if found := shortfall(use.fact.name, pin_of(use.fact), torch):
            yield _newer_torch_hit(context, use, found, torch)


def _newer_torch_hit(context: Context, use: _Required, found: Shortfall, torch: str) -> Hit:
    name, run = use.fact.name, found.run
    owner = (
        context.card.name if context.card else f"the newest known {context.backend.title} release"
    )
    subject = f"`{name}{pin_of(use.fact)}`"
    if not found.is_total:
        subject = f"{subject} allows the releases from {run.releases[0]} on, each of which"
    message = f"{subject} needs PyTorch {run.torch} or later, and {owner} has {torch}. "
    message += _WITH_AN_OLDER_TORCH[run.stated]
    level: Level = "error" if context.card and run.stated != "extra" else "warning"
    return Hit(
        use,
        message,
        level=level if found.is_total and not _is_chosen(use) else "note",
        cause=f"{name} needs a newer PyTorch",
        remedy="none",
        advice=f"Require `{name}<={found.last_good}`." if found.last_good else "",
    )
