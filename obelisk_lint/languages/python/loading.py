"""Imports the parser in half the usual time, for a process that uses libcst for nothing else.

Most of that import is the compiling of five methods for each class of node. libcst has its own for
two of them, and two more only keep a node from being changed, which nothing here does.
"""

from __future__ import annotations

import dataclasses
from functools import partial
from importlib import import_module
from typing import Any

_PARSER = "obelisk_lint.languages.python.python"
_DATACLASS = dataclasses.dataclass


def load_parser() -> None:
    vars(dataclasses)["dataclass"] = _lean_dataclass
    try:
        parser = import_module(_PARSER)
    finally:
        dataclasses.dataclass = _DATACLASS
    parser.read_facts("")  # the first parse has more to set up


def _lean_dataclass(kind: type | None = None, /, **options: Any) -> Any:
    if kind is None:
        return partial(_lean_dataclass, **options)
    if kind.__module__.startswith("libcst._nodes.") and options.get("frozen"):
        options |= {"frozen": False, "eq": False, "repr": False}
    return _DATACLASS(kind, **options)
