"""What the substitution layer costs a training loop that needs no substitute.

The stand-ins for all that the S4000 lacks are registered for the CPU, whose kernels are fast
enough for any added cost to show, and taken away again, in alternating rounds. Those that are for
some dtypes only have to look at each call of their operator, so they are timed apart.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import torch

from obelisk_lint.cards import load_card
from obelisk_lint.measure.backends import open_device
from obelisk_lint.measure.ledger import Ledger
from obelisk_lint.measure.substitution import Gap, gaps_of_card, install

ROUNDS = 60
STEPS = 50
MOST_OVERHEAD = 0.02


def training_step() -> Callable[[], None]:
    """Small, so that dispatch and not arithmetic takes the time."""
    layers = [layer for _ in range(4) for layer in (torch.nn.Linear(32, 32), torch.nn.GELU())]
    model, batch = torch.nn.Sequential(*layers), torch.randn(16, 32)
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step


def seconds_for(step: Callable[[], None]) -> float:
    step()
    start = time.process_time()
    for _ in range(STEPS):
        step()
    return time.process_time() - start


def overhead(gaps: list[Gap]) -> float:
    step, device = training_step(), open_device("cpu")
    ledger = Ledger("cpu", "s4000", None, strict=False)
    ratios = []
    for _ in range(ROUNDS):
        before = seconds_for(step)
        kernels = install(gaps, device, ledger)
        during = seconds_for(step)
        kernels._destroy()
        ratios.append(2 * during / (before + seconds_for(step)) - 1)
    if ledger.rows:
        raise SystemExit(f"the loop needed a substitute: {ledger.rows[0].operator}")
    low, median, high = statistics.quantiles(ratios)
    print(f"{len(gaps)} stand-ins add {median:+.2%} (quartiles {low:+.2%} and {high:+.2%})")
    return median


def main() -> int:
    torch.set_num_threads(1)
    gaps = gaps_of_card(load_card("s4000"))
    overheads = [overhead(each) for each in ([gap for gap in gaps if not gap.is_partial], gaps)]
    return int(max(overheads) > MOST_OVERHEAD)


if __name__ == "__main__":
    raise SystemExit(main())
