"""Which backends a package supports, and what a requirement allows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, Literal

from obelisk_lint.backends import Backend
from obelisk_lint.base.documents import read_toml
from obelisk_lint.languages.facts import Requirement

_PYTHONS = [f"3.{minor}" for minor in range(8, 16)]


@dataclass(frozen=True, eq=False)
class Package:
    """packages.toml explains the fields."""

    name: str
    source: str
    distributions: Sequence[str]
    fails: str
    instead: str
    modules: Sequence[str] = ()
    binding: Sequence[str] = ()
    installs: Literal["", "linux", "anywhere"] = ""
    works: Mapping[str, str] = field(default_factory=dict)
    builds: Mapping[str, str] = field(default_factory=dict)
    partly: Mapping[str, str] = field(default_factory=dict)

    def installs_on(self, backend: Backend) -> bool:
        return self.installs in ("anywhere", backend.platform)

    @property
    def needs_nvidia(self) -> bool:
        return not (self.works or self.builds)


@cache
def packages() -> list[Package]:
    return [Package(**table) for table in read_toml(Path(__file__).with_suffix(".toml"))["package"]]


def package_named(distribution: str) -> Package | None:
    found = (p for p in packages() for each in p.distributions if fnmatchcase(distribution, each))
    return next(found, None)


@cache
def package_imported(name: str) -> tuple[Package, str] | None:
    """Return the package that an import needs, and the listed module that it falls under."""
    found = ((p, m) for p in packages() for m in p.modules if f"{name}.".startswith(f"{m}."))
    return next(found, None)


def pin_of(requirement: Requirement) -> str:
    """Return the versions that a requirement asks for, without a label such as `+cpu`."""
    return re.sub(r"\+[\w.]+|[\s()]", "", requirement.specifier)


def allows(pin: str, version: str) -> bool:
    """A pin that cannot be read, such as one with a shell variable, allows anything."""
    specifiers = _specifiers(pin)
    return specifiers is None or version in specifiers


def versions_named(pin: str) -> list[str]:
    return re.findall(r"\d+(?:\.\d+)*(?:\.?(?:post|rc|dev|a|b)\d+)*", pin)


def versions_allowed(pin: str) -> list[str]:
    """Sample the versions that a pin allows: those that it names, and likely ones."""
    likely = (f"{a}.{b}.{c}" for a, b, c in product(range(4), range(60), range(3)))
    return [version for version in (*versions_named(pin), *likely) if allows(pin, version)]


def reaches(pin: str, oldest: str) -> bool:
    """Whether a pin allows this version, or a later one."""
    return not pin or not oldest or any(allows(f">={oldest}", v) for v in versions_allowed(pin))


@cache
def _specifiers(pin: str) -> Any:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return SpecifierSet(pin, prereleases=True)
    except InvalidSpecifier:
        return None


def applies_on(requirement: Requirement, backend: Backend) -> bool:
    """Whether its marker holds on some machine with that backend, with no extra asked for."""
    if not requirement.marker:
        return True
    from packaging.markers import Marker

    is_mac = backend.platform == "darwin"
    system = {
        "sys_platform": "darwin" if is_mac else "linux",
        "platform_system": "Darwin" if is_mac else "Linux",
        "platform_release": "0",
        "platform_version": "",
        "os_name": "posix",
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "extra": "",
    }
    machines = (
        {
            "platform_machine": machine,
            "python_version": python,
            "python_full_version": f"{python}.0",
        }
        for machine in (["arm64"] if is_mac else ["x86_64", "aarch64"])
        for python in _PYTHONS
    )
    try:
        marker = Marker(requirement.marker)
        return any(marker.evaluate(system | machine) for machine in machines)
    except (ValueError, KeyError):  # pip would refuse it, so it rules nothing out
        return True
