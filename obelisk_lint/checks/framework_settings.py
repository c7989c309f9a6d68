"""Judges the settings of frameworks for a target, from what `frameworks` says of each."""

from __future__ import annotations

from collections.abc import Iterator

from obelisk_lint.backends import are_few, targets
from obelisk_lint.checks.exemptions import ONCE_CHOSEN, follows_the_choice
from obelisk_lint.checks.model import LEVELS, Evidence, Level
from obelisk_lint.checks.packages import package_named
from obelisk_lint.checks.plugin import Context, Hit
from obelisk_lint.checks.wording import listing
from obelisk_lint.frameworks import framework_of, settings
from obelisk_lint.frameworks.matching import matches
from obelisk_lint.frameworks.model import Effect, KnownSetting
from obelisk_lint.languages.facts import FrameworkSetting
from obelisk_lint.semantic.uses.occurrences import Occurrence

SettingUse = Occurrence[FrameworkSetting]


def setting_hits(context: Context, rule: str) -> Iterator[Hit]:
    """For the settings that name this rule."""
    for use in context.occurrences(FrameworkSetting) if context.leaves_nvidia else ():
        setting = settings()[use.fact.setting]
        if setting.rule == rule and (effect := effect_of(context, setting)):
            # With no target, a list that provides for any other backend is taken to know.
            effects = [effect] if context.target else setting.on.values()
            harmless = [value for each in effects for value in each.unless]
            if not any(matches(each.lower(), harmless) for each in use.fact.listed_with):
                yield _hit(context, use, setting, effect)


def effect_of(context: Context, setting: KnownSetting) -> Effect | None:
    """None where the setting works, or nothing is known."""
    target = context.target or ""
    if target in setting.works:
        return None
    if target in setting.on:
        return setting.on[target]
    if setting.package:
        return _of_package(target, setting)
    return _of_operator(context, setting) if setting.operator else setting.elsewhere


def _of_package(target: str, setting: KnownSetting) -> Effect | None:
    package = package_named(setting.package)
    assert package is not None
    if target in package.works:
        return None
    needs = f"needs {package.name}"
    if build := package.builds.get(target):
        says = f"{needs}, which on {{where}} has to come from {build}"
        return Effect(level="note", says=says, advice=f"Install {build}.")
    advice = setting.elsewhere.advice if setting.elsewhere else package.instead
    return Effect(says=f"{needs}, which does not work on {{where}}: {package.fails}", advice=advice)


def _of_operator(context: Context, setting: KnownSetting) -> Effect | None:
    verdict = context.card and context.card.judge_operator(setting.operator)
    if not context.card or not verdict or verdict.status not in ("missing", "cpu-fallback"):
        return None
    is_missing = verdict.status == "missing"
    fault = "lacks" if is_missing else "runs on the CPU"
    return Effect(
        level="error" if is_missing else "warning",
        says=f"runs `{setting.operator}`, which {context.card.name} {fault}",
        advice=setting.elsewhere.advice if setting.elsewhere else "",
    )


def _hit(context: Context, use: SettingUse, setting: KnownSetting, effect: Effect) -> Hit:
    fact, framework = use.fact, framework_of(setting)
    subject = f"`{fact.key}={fact.value}`" if fact.value else f"`{fact.key}`"
    if fact.is_omitted:
        subject = f"With no `{fact.key}`, the default `{fact.value}`"
    sentences = [f"{subject} {effect.says.replace('{where}', _where(context, setting))}."]
    level: Level = effect.level
    for limit, why in _doubts(context, use, setting, effect):
        level = max(level, limit, key=LEVELS.index)
        sentences.append(why)
    return Hit(
        use,
        " ".join(sentences),
        level=level,
        confidence="certain" if fact.is_certain else "likely",
        cause=setting.cause or setting.title,
        title=setting.title,
        advice=effect.advice,
        remedy="none",
        evidence=Evidence("derived", f"{framework.title} {framework.version}, {setting.source}"),
    )


def _where(context: Context, setting: KnownSetting) -> str:
    failing = _failing(setting)
    if context.target or len(failing) == len(targets()) - 1:
        return context.backend.title
    return listing(failing, limit=5)


def _failing(setting: KnownSetting) -> list[str]:
    """The titles of the targets of which the data says nothing better."""
    package = package_named(setting.package) if setting.package else None
    served = {"cuda", *setting.works}
    served.update(name for name, own in setting.on.items() if own.level == "note")
    served.update((*package.works, *package.builds) if package else ())
    return [each.title for name, each in targets().items() if name not in served]


def _doubts(
    context: Context, use: SettingUse, setting: KnownSetting, effect: Effect
) -> Iterator[tuple[Level, str]]:
    """Each reason to say less, with the highest level that it leaves."""
    avoidable: Level = "warning" if setting.is_needed else "note"
    if follows_the_choice(context, use.guard):
        yield "warning", ONCE_CHOSEN
    elif not use.guard.runs_as_written(context.target):
        yield avoidable, "It is behind a test for CUDA, and so is skipped."
    elif use.guard.handles_failure:
        yield avoidable, "The exception is caught."
    elif use.fact.firmness == "alternative":
        yield avoidable, "The program has another choice."
    elif use.fact.firmness == "default":
        yield "warning", "It is a default, which can be replaced."
    elif use.fact.firmness == "conditional":
        yield effect.if_conditional, "Some runs may not reach this line."
    if context.target is None and are_few(len(_failing(setting))):
        yield "warning", "Other backends can use it."
    if not use.fact.is_certain:
        yield "warning", f"This assumes that {framework_of(setting).title} reads it."
