"""Times `check` beside obelisk-env's `obe check` and beside parsing with libcst, in one run."""

from __future__ import annotations

import argparse
import ast
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path

from benchmarks.recall.releases import unpack
from benchmarks.timing import Child, Cost, in_turns

RELEASES = {"timm": "1.0.32", "transformers": "5.27.1"}
CHECK = ("-m", "obelisk_lint", "check", "--card", "s4000", "--exit-zero")
ANOTHER_CARD = ("-m", "obelisk_lint", "check", "--card", "mps", "--exit-zero")
INSPECT = ("-m", "obelisk_lint", "inspect", "--exit-zero")
OBE = ("-W", "ignore", "-c", "import sys, obelisk.cli; sys.exit(obelisk.cli.main())")
PARSE = (
    "import sys, pathlib, libcst\n"
    "for path in pathlib.Path(sys.argv[1]).rglob('*.py'): libcst.parse_module(path.read_bytes())"
)
EDITED = {
    "timm": ("models/vision_transformer.py",),
    "transformers": ("models/llama/modeling_llama.py", "modeling_utils.py"),
}
SUBCLASS = """
class Net{level}({base}):
    def __init__(self):
        super().__init__()
        self.layer{level} = torch.nn.Linear(4, 4)

    def forward(self, x):
        return self.layer{level}(super().forward(x)).relu()
"""
DEPTH = 50
TURNS = 3  # of the long runs
ROUNDS = 11  # of `obe check` and each kind of edit
PAIRS = 15  # of the shortest runs


class Bench:
    """A copy of a package that may be edited, with a cache of its own."""

    def __init__(self, package: str, folder: Path) -> None:
        self.package, self.folder = package, folder
        shutil.copytree(unpack(package, RELEASES[package]) / package, folder / package)
        self.files = sorted((folder / package).rglob("*.py"), key=lambda p: p.stat().st_size)
        self.lines = sum(path.read_bytes().count(b"\n") for path in self.files)
        # An installed package has its bytecode compiled.
        self.environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        self.environment["OBELISK_LINT_CACHE"] = str(folder / "cache")

    def start(self, *arguments: str, path: str | None = None) -> Child:
        environment = self.environment | ({"PYTHONPATH": path} if path else {})
        return Child([sys.executable, *arguments], self.folder, environment)

    def python(self, *arguments: str, path: str | None = None) -> Cost:
        return self.start(*arguments, path=path).wait()

    def start_cold(self, path: str, jobs: int) -> Child:
        shutil.rmtree(self.folder / "cache", ignore_errors=True)
        return self.start(*CHECK, path, "--jobs", str(jobs))

    def after_editing(self, file: Path, path: str) -> Cost:
        with file.open("a") as source:
            source.write(f"\nedited_at = {time.time_ns()}\n")
        return self.python(*CHECK, path)

    def after_editing_inside(self, file: Path, chance: random.Random) -> Cost:
        """Repeats a statement of a function, which may be one that other files depend on."""
        lines = file.read_text(encoding="utf-8").splitlines(keepends=True)
        statement = chance.choice(list(one_line_statements("".join(lines))))
        lines.insert(statement.lineno, lines[statement.lineno - 1])
        file.write_text("".join(lines), encoding="utf-8")
        return self.python(*CHECK, self.package)

    def model(self, share: float) -> Path:
        """The model file that is larger than this share of them."""
        models = [
            path
            for path in self.files
            if "models" in path.parts and b"def forward" in path.read_bytes()
        ]
        return models[int(len(models) * share)]


def one_line_statements(text: str) -> Iterator[ast.stmt]:
    """The assignments and calls in functions."""
    functions = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef))
    for node in chain.from_iterable(map(ast.walk, functions)):
        is_a_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        is_simple = is_a_call or isinstance(node, ast.Assign)
        if isinstance(node, ast.stmt) and is_simple and node.lineno == node.end_lineno:
            yield node


def against_parsing(bench: Bench) -> Iterator[tuple[str, str]]:
    parsing = partial(bench.start, "-c", PARSE, bench.package)
    pairs = [in_turns(bench.start_cold(bench.package, 1), parsing) for _ in range(TURNS)]
    cold, parse = map(statistics.median, zip(*pairs, strict=True))
    ratios = sorted(each / its_parse for each, its_parse in pairs)
    yield "parsing alone", f"{parse:.1f} s of CPU"
    yield "cold, --jobs 1", f"{cold:.1f} s of CPU, {_median_of(ratios)} times parsing"


def _median_of(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def after_a_cold_run(bench: Bench) -> Iterator[tuple[str, str]]:
    cold = bench.start_cold(bench.package, 2).wait()
    yield "cold, on 2 cores", f"{cold.wall:.1f} s, {cold.cpu:.1f} s of CPU"
    yield "a million lines", f"{cold.cpu / bench.lines * 1e6:.0f} s of CPU"
    yield "largest process", f"{cold.megabytes:.0f} MB"
    for label, command in (("another card", ANOTHER_CARD), ("inspect", INSPECT)):
        cost = bench.python(*command, bench.package, "--jobs", "2")
        yield label, f"{cost.wall:.1f} s, {cost.wall / cold.wall:.0%} of cold"


def against_peer(
    peer: Callable[[], Cost], edits: Mapping[str, Callable[[], Cost]]
) -> Iterator[tuple[str, str]]:
    """Each edit is held against the peer's run just before it, which met much the same drift."""
    rounds = [
        (peer().wall, {label: edit().wall for label, edit in edits.items()}) for _ in range(ROUNDS)
    ]
    yield "obe check", f"{statistics.median(theirs for theirs, _ in rounds):.1f} s"
    for label in edits:
        walls = [ours[label] for _, ours in rounds]
        ratios = [theirs / ours[label] for theirs, ours in rounds]
        speed = f"{_median_of(ratios)} times as fast"
        yield label, f"{speed}, of {' '.join(f'{each:.2f}' for each in walls)} s"


def after_edits(bench: Bench) -> Iterator[tuple[str, str]]:
    obe, model = str(unpack("obelisk-env", "0.1.0")), bench.model(0.5)
    bench.python(*OBE, "dump", "--backend", "cpu", "--quiet", "--out", "cpu.obl", path=obe)
    peer = partial(bench.python, *OBE, "check", bench.package, "--card", "cpu.obl", path=obe)
    files = [bench.folder / bench.package / name for name in EDITED[bench.package]]
    at_the_end = {
        f"{file.name} edited": partial(bench.after_editing, file, bench.package) for file in files
    }
    inside = {
        f"{file.name}, inside": partial(bench.after_editing_inside, file, random.Random(0))
        for file in files
    }
    yield from against_peer(peer, at_the_end | inside)
    pairs = [
        (bench.python("-c", "import libcst").wall, bench.after_editing(model, str(model)).wall)
        for _ in range(PAIRS)
    ]
    floor, alone = map(statistics.median, zip(*pairs, strict=True))
    ratios = [each / its_floor for its_floor, each in pairs]
    yield "import libcst", f"{floor:.2f} s"
    yield "only the median model", f"{alone:.2f} s, {_median_of(ratios)} times that"


def growth(bench: Bench) -> Iterator[tuple[str, str]]:
    """Each file is a project of its own, so that nothing else is read."""
    model = bench.model(0.9).read_text(encoding="utf-8")
    for label, texts in (
        ("ten times the lines", (model, model * 10)),
        ("ten times the depth", (inheritance(DEPTH), inheritance(DEPTH * 10))),
    ):
        costs = []
        for text in texts:
            folder = Path(tempfile.mkdtemp(dir=bench.folder))
            (folder / ".git").mkdir()
            (folder / "model.py").write_text(text, encoding="utf-8")
            costs.append(bench.start_cold(str(folder), 1).wait().cpu)
        yield label, f"{costs[0]:.1f} s to {costs[1]:.1f} s, {costs[1] / costs[0]:.1f} times"


def inheritance(depth: int) -> str:
    """A chain of modules, each of which adds a layer to its base class."""
    bases = ["torch.nn.Module", *(f"Net{level}" for level in range(depth - 1))]
    return "import torch\n" + "".join(
        SUBCLASS.format(level=level, base=base) for level, base in enumerate(bases)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--package", action="append", choices=RELEASES)
    for package in parser.parse_args().package or RELEASES:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(package, Path(folder))
            print(f"{package}: {len(bench.files):,} files, {bench.lines:,} lines")
            bench.python(*CHECK, "--help")  # compiles the bytecode
            parts = [after_a_cold_run, after_edits]
            if package == "timm":  # on transformers these take ten minutes more
                parts = [against_parsing, *parts, growth]
            for label, figures in chain.from_iterable(part(bench) for part in parts):
                print(f"  {label:<32}{figures}", flush=True)


if __name__ == "__main__":
    main()
