"""Ports builds to MUSA, and runs them against stand-ins for the vendor's and PyTorch's tools."""

import runpy
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest

from tests.migrate.extensions.builders import SOURCES, VENDOR


@pytest.fixture
def port(project):
    """Applies the port, sees that a second one changes nothing, and returns what is listed."""

    def run(files, *options, sources=SOURCES):
        project.write(sources | files)
        command = ("migrate", ".", "--target", "musa", *options)
        findings = project.findings(*command, "--apply")
        assert project.report(*command)["port"]["changes"] == []
        return [each for each in findings if not each["path"].startswith("csrc/")]

    return run


@pytest.fixture
def build(monkeypatch):
    """Runs a file on a machine with MUSA alone, and returns what it builds."""
    built = []

    def record(tool, name, sources, **options):
        assert all(Path(each).exists() for each in sources)
        built.append(SimpleNamespace(tool=tool, name=name, sources=sorted(sources), **options))

    def musa_extension(name, sources, **options):
        flags = options.setdefault("extra_compile_args", {})
        flags["mcc"] = flags.get("mcc", [])
        flags["mcc"] += ["--offload-arch=mp_22"]  # in place, as the vendor's does
        record("MUSAExtension", name, sources, **options)

    def load(name, sources, extra_musa_cflags=(), with_musa=None, verbose=False):
        record("load", name, sources, flags=extra_musa_cflags)

    def load_inline(name, cpp_sources, musa_sources, functions, extra_musa_cflags=()):
        record("load_inline", name, [], code=musa_sources)

    members = {
        "setuptools": {"setup": lambda **options: built.append(SimpleNamespace(**options))},
        "torch": {},
        "torch.cuda": {"is_available": lambda: False},
        "torch.musa": {"is_available": lambda: True},
        "torch.utils": {},
        "torch.utils.cpp_extension": {
            "CppExtension": lambda *given, **options: record("CppExtension", *given, **options),
            "CUDA_HOME": None,
        },
        "torch_musa": {},
        "torch_musa.utils": {},
        VENDOR: {
            "MUSAExtension": musa_extension,
            "BuildExtension": "the vendor's",
            "MUSA_HOME": "/usr/local/musa",
            "include_paths": lambda musa=False: ["musa/include"] * musa,
            "load": load,
            "load_inline": load_inline,
        },
    }
    for name, names in members.items():
        module, (package, _, last) = ModuleType(name), name.rpartition(".")
        vars(module).update(names)
        monkeypatch.setitem(sys.modules, name, module)
        if package:
            setattr(sys.modules[package], last, module)

    def run(path="setup.py"):
        monkeypatch.syspath_prepend(Path.cwd())
        built.clear()
        runpy.run_path(path)
        return list(built)

    return run
