"""The ways in which a string names a backend."""

from __future__ import annotations

import re
from functools import cache, lru_cache

from obelisk_lint.backends.names import accelerators

_SHORTEST_PREFIX = 2
_LONGEST_LIKENESS = 40  # what is longer is a sentence


@cache
def _pattern() -> re.Pattern[str]:
    """With a group for each backend."""
    groups = []
    for backend in accelerators():
        device, collectives = backend.device, backend.collectives
        forms = [rf"{device}(:([\d{{%$][^ ]*)?)?", rf"torch\.{device}\.\w+Tensor"]
        if collectives:
            forms += [collectives.upper(), rf"((cpu:gloo,)?{device}:)?{collectives}(,cpu:gloo)?"]
        groups.append(f"(?P<{device}>{'|'.join(forms)})")
    return re.compile("|".join(groups))


@lru_cache(maxsize=4096)  # a file repeats its strings, and an editor asks again at each key
def backend_spelled(text: str) -> str | None:
    """The backend of a string such as `cuda:0`, `nccl` or `torch.cuda.FloatTensor`."""
    found = _pattern().fullmatch(text)
    return found and found.lastgroup


def is_a_likeness(text: str, device: str) -> bool:
    """Whether a test against it can tell the device from others, as `"cu"` and `"CUDA"` can."""
    word = text.lower()
    if len(word) > _LONGEST_LIKENESS or backend_spelled(text):
        return False
    is_a_part = len(word) >= _SHORTEST_PREFIX and word in f"{device}:"
    return is_a_part or device in word
