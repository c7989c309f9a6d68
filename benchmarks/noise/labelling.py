"""What the draws share: running `check`, drawing lots, and showing findings with their verdicts."""

from __future__ import annotations

import argparse
import json
import linecache
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from benchmarks.replay.trees import tree_at
from obelisk_lint.base.documents import read_toml
from obelisk_lint.errors import ObeliskError

HERE = Path(__file__).parent
SAMPLE_SIZE = 50
LINES_BEFORE, LINES_AFTER = 8, 5


class Drawable(Protocol):
    @property
    def key(self) -> tuple[Any, ...]:
        """The repository, the path, the line and the kind of finding, and then anything else."""

    @property
    def headline(self) -> str: ...


_F = TypeVar("_F", bound=Drawable)


def warnings_and_errors(folder: Path, cards: Iterable[str]) -> list[dict[str, Any]]:
    words = [sys.executable, "-m", "obelisk_lint", "check", ".", "--format=json", "--exit-zero"]
    words += (f"--card={card}" for card in cards)
    done = subprocess.run(words, cwd=folder, stdout=subprocess.PIPE)
    if done.returncode:
        raise ObeliskError(f"`check` failed on {folder.name}.")
    return [row for row in json.loads(done.stdout)["findings"] if row["level"] != "note"]


def by_lot(pool: Iterable[_F], seed: int) -> list[_F]:
    """Each finding's lot is its own, so a change to one rule leaves the rest of the draw alone."""
    return sorted(pool, key=lambda each: random.Random(f"{seed} {each.key}").random())


def run_draw(
    pins: str,
    labels: str,
    check: Callable[[str, Path, Any], list[_F]],
    draw: Callable[[list[_F], int], list[_F]],
) -> int:
    """`labels` names the file of a pool's verdicts. `check` gets a repository, its tree and pin."""
    pools = read_toml(HERE / pins)
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("pool", choices=pools, help="the repositories to draw from")
    parser.add_argument("--seed", type=int, default=0, help="of the draw (default: 0)")
    parser.add_argument("--clones", type=Path, help="take the trees from clones in here")
    args = parser.parse_args()
    folders: dict[str, Path] = {}
    pool: list[_F] = []
    try:
        for name, pin in pools[args.pool].items():
            commit = pin if isinstance(pin, str) else pin["commit"]
            folders[name] = tree_at(name.partition("/")[2].lower(), name, commit, args.clones)
            pool += check(name, folders[name], pin)
    except ObeliskError as error:
        print(error, file=sys.stderr)
        return 2
    print(f"{len(pool)} warnings and errors")
    print(_tally(each.key[0] for each in pool), _tally(each.key[3] for each in pool), sep="\n")
    drawn = sorted(draw(pool, args.seed)[:SAMPLE_SIZE], key=lambda each: each.key)
    _show(drawn, folders)
    verdicts = _verdicts(HERE / labels.format(args.pool))
    print("\n" + _tally(verdicts.get(each.key[:4], "not labelled") for each in drawn))
    return 0


def _tally(names: Iterable[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in Counter(names).most_common())


def _verdicts(file: Path) -> dict[tuple[Any, ...], str]:
    """A row starts with the four parts of its finding's key."""
    rows = map(json.loads, file.read_text(encoding="utf-8").splitlines() if file.exists() else ())
    return {tuple(row.values())[:4]: row["verdict"] for row in rows}


def _show(drawn: Sequence[Drawable], folders: Mapping[str, Path]) -> None:
    for number, each in enumerate(drawn, 1):
        repository, path, marked = each.key[:3]
        print(f"\n{number}. {repository} {path}:{marked} {each.headline}")
        for line in range(marked - LINES_BEFORE, marked + LINES_AFTER + 1):
            if text := linecache.getline(str(folders[repository] / path), line):
                print(f"{line:>5} {'>' if line == marked else '|'} {text.rstrip()}")
