"""Holds `graph --python ENV` against what small programs dispatch inside their libraries.

ENV is a virtual environment with `pip install --no-deps -r benchmarks/reading/requirements.txt`.
The programs are run here, so this environment needs PyTorch, SciPy and torchvision. With `--packs`
it needs the libraries that have a pack, and four small checkpoints are downloaded.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import io
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from obelisk_lint.base.documents import read_toml
from obelisk_lint.project.environment import find_environment

# Views aside, these need no kernel of the card's, or are the CPU's own.
_FREE = re.compile(
    r"_local_scalar_dense|_to_copy|clone|copy_|(new_)?empty.*|lift_fresh|set_|_unsafe_view|detach_"
    r"|resize_|(un)?squeeze_|t_|transpose_|as_strided_|unsafe_split|.*_for_cpu.*"
)
# Only an accelerator dispatches these, so a run on the CPU cannot confirm them.
_UNSEEN = re.compile(r"_scaled_dot|_foreach_|_fused_|_amp_|_thnn_|native_dropout|cudnn|miopen")


class Dispatched(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.names: set[str] = set()
        self.kernels: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.is_inference_mode_enabled():  # which leaves composites whole, unlike a card
            with self:
                if (parts := func.decompose(*args, **(kwargs or {}))) is not NotImplemented:
                    return parts
        if func.namespace in ("aten", "torchvision"):
            self.names.add(name := func.overloadpacket.__name__)
            self.kernels.update(() if func.is_view or _FREE.fullmatch(name) else (name,))
        return func(*args, **(kwargs or {}))


def traced(text: str) -> tuple[set[str], set[str]]:
    """The kernels of `work()`, and all that the program dispatches after its imports."""
    imports = [
        each for each in ast.parse(text).body if isinstance(each, ast.Import | ast.ImportFrom)
    ]
    names: dict[str, Any] = {}
    exec("\n".join(map(ast.unparse, imports)), names)
    torch.manual_seed(0)
    whole, work = Dispatched(), Dispatched()
    with whole, contextlib.redirect_stdout(io.StringIO()):
        exec(text, names)
        with work:
            names["work"]()
    return work.kernels, whole.names | work.names


def named(text: str, python: str | None) -> set[str]:
    """The Hugging Face cache is hidden, so that a checkpoint is known by its name alone."""
    with tempfile.TemporaryDirectory() as folder:
        (program := Path(folder, "program.py")).write_text(f"{text}\n\nwork()\n")
        command = ["graph", str(program), "--format", "json", "--no-cache"]
        command += ["--python", python] if python else []
        printed = subprocess.check_output(
            [sys.executable, "-m", "obelisk_lint", *command],
            env=os.environ | {"HF_HUB_CACHE": folder},
        )
    sites = (each for each in json.loads(printed)["sites"] if each["confidence"] != "possible")
    return {
        name.rpartition("::")[2] for each in sites for name in each["forward"] + each["backward"]
    }


def score(programs: dict[str, str], python: str | None) -> str:
    """An operator is rare if less than a third of the programs dispatch it."""
    wanted, hit, total = Counter[str](), Counter[str](), Counter[str]()
    for name, text in programs.items():
        (kernels, anywhere), found = traced(text), named(text, python)
        claimed = {each for each in found if not _UNSEEN.match(each)}
        wanted.update(kernels)
        hit.update(kernels & found)
        total.update(claimed=len(claimed), true=len(claimed & anywhere))
        print(f"{name}: {len(kernels & found)} of {len(kernels)}", *sorted(kernels - found))
    rare = [name for name, count in wanted.items() if count < len(programs) / 3]
    return (
        f"recall {hit.total() / wanted.total():.1%}, "
        f"rare {sum(hit[name] for name in rare) / sum(wanted[name] for name in rare):.1%}, "
        f"precision {total['true'] / total['claimed']:.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("environment", nargs="?", metavar="ENV", help="whose libraries are read")
    which.add_argument("--packs", action="store_true", help="score the packs instead")
    python = parser.parse_args().environment
    if python and (environment := find_environment(python, Path.cwd())):
        sys.path += map(str, environment.site_folders)
    groups = read_toml(Path(__file__).with_name("programs.toml" if python else "packed.toml"))
    for group, programs in groups.items():
        print(f"{group}: {score(programs, python)}\n")


if __name__ == "__main__":
    main()
