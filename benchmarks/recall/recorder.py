"""Records the ATen operators that one package dispatches, line by line."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.recall.origins import BUILT_AT, Origin, origin_of, running_lines
from benchmarks.recall.truth import Phase, Row

# Allocation, copies and shape changes, which every backend has. Views join them as they are seen.
BOOKKEEPING = """
    _local_scalar_dense _to_copy _unsafe_view as_strided as_strided_ clone copy_ detach detach_
    empty empty_like empty_permuted empty_strided expand is_same_size lift_fresh lift_fresh_copy
    new_empty new_empty_strided permute promote_types resize_ resize_as_ select set_ slice split
    squeeze squeeze_ t t_ transpose transpose_ unbind unsafe_split unsafe_split_with_sizes
    unsqueeze unsqueeze_ view
"""

# Frames of these modules stand between every operator and this file.
PLUMBING = (__name__, "torch._dynamo.eval_frame", "torch._compile")


class Recorder(TorchDispatchMode):
    def __init__(self, folder: Path, top: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.excluded = set(BOOKKEEPING.split())
        self._folder = f"{folder}{os.sep}"
        self._package = f"{folder / top}{os.sep}"
        self._rows: dict[tuple[object, ...], Row] = {}
        self._ran: defaultdict[str, set[int]] = defaultdict(set)
        self._dispatched: defaultdict[str, set[int]] = defaultdict(set)
        self._labelled: dict[str, Origin] = {}
        self._node_origin: Origin | None = None

    def rows(self) -> list[Row]:
        return sorted(self._rows.values(), key=lambda r: (r["file"], r["line"], r["op"]))

    def quiet(self) -> dict[str, list[int]]:
        """Lines that ran and dispatched nothing, not even a view or through a callee."""
        lines = {file: ran - self._dispatched[file] for file, ran in sorted(self._ran.items())}
        return {file: sorted(numbers) for file, numbers in lines.items() if numbers}

    @contextmanager
    def recording(self) -> Iterator[None]:
        run_backward = vars(torch.autograd)["_engine_run_backward"]
        with (
            patch.object(torch.nn.Module, "__init__", self._marking(torch.nn.Module.__init__)),
            patch.object(torch.autograd, "_engine_run_backward", self._following(run_backward)),
            # Anomaly mode stores what this function returns on each autograd node as it is made.
            patch("torch.fx.traceback.format_stack", self._label_node),
            torch.autograd.set_detect_anomaly(True, check_nan=False),
            self,
        ):
            sys.settrace(self._trace_lines)
            try:
                yield
            finally:
                sys.settrace(None)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        # Under `inference_mode` a composite arrives whole, though a card runs only its parts.
        if torch.is_inference_mode_enabled():
            with self:
                parts = func.decompose(*args, **(kwargs or {}))
            if parts is not NotImplemented:
                return parts
        result = func(*args, **(kwargs or {}))
        if func.namespace == "aten":
            self._record(func.overloadpacket.__name__, func.is_view)
        return result

    def _record(self, operator: str, is_view: bool) -> None:
        for frame in _stack():
            if file := self._file_of(frame):
                self._dispatched[file].update(running_lines(frame))
        if is_view:
            self.excluded.add(operator)
        if operator in self.excluded:
            return
        if origin := self._written_origin():
            self._add(origin, operator, "forward")
        elif self._node_origin:
            self._add(self._node_origin, operator, "backward")

    def _add(self, at: Origin, operator: str, phase: Phase) -> None:
        key = (at.file, at.line, at.end_line, at.via, at.built_at, operator, phase)
        if key not in self._rows:
            self._rows[key] = Row(
                file=at.file,
                line=at.line,
                end_line=at.end_line,
                op=operator,
                phase=phase,
                via=at.via,
                built_at=at.built_at,
                form=at.form,
                call=at.call,
            )

    def _file_of(self, frame: FrameType) -> str | None:
        name = frame.f_code.co_filename
        if not name.startswith(self._package):
            return None
        return name.removeprefix(self._folder).replace(os.sep, "/")

    def _written_origin(self) -> Origin | None:
        """The package's innermost expression, unless the autograd engine is nearer."""
        callees: list[FrameType] = []
        for frame in _stack():
            if file := self._file_of(frame):
                return origin_of(file, frame, callees)
            if frame.f_code.co_name == "_engine_run_backward":
                break
            if frame.f_globals.get("__name__") not in PLUMBING:
                callees.append(frame)
        return None

    def _trace_lines(self, frame: FrameType, event: str, _: object) -> Any:
        file = self._file_of(frame)
        if file and event == "line":
            self._ran[file].add(frame.f_lineno)
        return self._trace_lines if file else None

    def _marking(self, initialise: Callable[..., None]) -> Callable[..., None]:
        def initialise_and_mark(module: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
            initialise(module, *args, **kwargs)
            if origin := self._written_origin():
                vars(module)[BUILT_AT] = (origin.file, origin.line)

        return initialise_and_mark

    def _label_node(self) -> list[str]:
        origin = self._written_origin()
        if origin is None:
            return []
        self._labelled[repr(origin)] = origin
        return [repr(origin)]

    def _following(self, run_backward: Callable[..., Any]) -> Callable[..., Any]:
        def follow_nodes(outputs: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
            hooks = [hook for node in _nodes_behind(outputs) for hook in self._bracket(node)]
            outer, self._node_origin = self._node_origin, None
            try:
                return run_backward(outputs, *args, **kwargs)
            finally:
                self._node_origin = outer
                for hook in hooks:
                    hook.remove()

        return follow_nodes

    def _bracket(self, node: Any) -> list[Any]:
        """Hooks around the node, so that the engine's own summing of gradients is on no line."""
        labels = node.metadata.get("traceback_")
        if not labels or node.name().endswith("AccumulateGrad"):
            return []

        def enter(*_: object) -> None:
            self._node_origin = self._labelled[labels[0]]

        def leave(*_: object) -> None:
            self._node_origin = None

        return [node.register_prehook(enter), node.register_hook(leave)]


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _nodes_behind(outputs: Sequence[Any]) -> set[Any]:
    nodes = set()
    pending = [getattr(output, "grad_fn", None) for output in outputs]
    while pending:
        node = pending.pop()
        if node is not None and node not in nodes:
            nodes.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    return nodes
