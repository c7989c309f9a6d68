"""The rules for the settings of frameworks. What each setting does is data, in `frameworks`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from obelisk_lint.base.resources import data_folder
from obelisk_lint.checks.framework_settings import setting_hits
from obelisk_lint.checks.plugin import Context, Family, Handling, Hit
from obelisk_lint.checks.shims import unless_accelerated

family = Family(data_folder("rules") / "framework.toml", Handling(folds="settings"))


@family.rule("framework.accelerator", yields_to=("device.string", "launch.cuda-setting"))
@unless_accelerated
def accelerator(context: Context) -> Iterator[Hit]:
    return setting_hits(context, "framework.accelerator")


for _rule in ("tf32", "cuda-package", "kernel", "provider", "parallel"):
    family.add(f"framework.{_rule}", partial(setting_hits, rule=f"framework.{_rule}"))
