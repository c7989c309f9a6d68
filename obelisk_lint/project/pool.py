"""Runs one job for each file, in worker processes. A worker that dies costs one file."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from itertools import pairwise
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar, cast

from obelisk_lint.errors import ObeliskError, describe_bug
from obelisk_lint.languages.python.loading import load_parser
from obelisk_lint.project.cache import pickled
from obelisk_lint.project.progress import counted
from obelisk_lint.source import UnreadableError

_RECURSION_LIMIT = 12_000  # generated code nests deeply; this still fits an 8 MB stack
_FEW_JOBS = 8  # which take less time than new workers need to load what they read
_BUSY_SECONDS, _IDLE_SECONDS = 10, 0.7  # of work between full collections, and of rest before one
_Result = TypeVar("_Result")
_State = TypeVar("_State")
Job = Callable[[Path], _Result]
Chore = Callable[[], object]  # work that would be done later anyway


class ParserCrashError(UnreadableError):
    """Parsing the file killed a worker. That may not recur, as when memory ran out."""


class _Parsing(NamedTuple):
    """A worker's word of the file that it starts to parse, or that it has finished."""

    path: Path | None


class _Parent:
    """What a worker knows of its parent. In any other process there is no pipe."""

    pipe: Connection | None = None
    fatal: Set[Path] = frozenset()
    is_resident: bool = False  # whether this worker stays, and may start others


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Should the worker die in here, its job is run again, and is refused this file."""
    if path in _Parent.fatal:
        raise ParserCrashError("the parser crashed on it")
    if _Parent.pipe is None:
        yield
        return
    _Parent.pipe.send(_Parsing(path))
    try:
        yield
    finally:
        _Parent.pipe.send(_Parsing(None))


@contextmanager
def head_start() -> Iterator[None]:
    """Starts one worker now, which imports the parser while this process finds out what to parse.

    That import takes as long as all else that a run after a small edit has to do.
    """
    if default_jobs() > 1 and sys.platform == "linux":  # elsewhere a worker imports everything
        _spare.append(_Worker(None, set()))
    try:
        yield
    finally:
        while _spare:
            _spare.pop().stop()


def has_head_start() -> bool:
    return bool(_spare)


def default_jobs() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def prepare_process() -> None:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))


def run_jobs(
    job: Job[_Result],
    paths: Sequence[Path],
    jobs: int,
    died: Callable[[Path], _Result],
    chores: Iterable[Chore] = (),
    parses: bool = False,
) -> Iterator[tuple[Path, _Result]]:
    """Yields results as they come. `job` must pickle, for systems that do not fork.

    This process does `chores` while it would else wait, and leaves those that it has no time for.
    A job that `parses` goes first to the worker that has a head start.
    """
    if _Parent.is_resident and (jobs == 1 or len(paths) <= _FEW_JOBS):
        return ((path, job(path)) for path in paths)
    return counted(_results(job, paths, jobs, died, iter(chores), parses), len(paths))


def _results(
    job: Job[_Result],
    paths: Sequence[Path],
    jobs: int,
    died: Callable[[Path], _Result],
    chores: Iterator[Chore],
    parses: bool,
) -> Iterator[tuple[Path, _Result]]:
    count, fatal = min(jobs, len(paths)), set[Path]()
    # Neighbours import one another, so each worker keeps to a stretch of its own.
    edges = [len(paths) * n // max(count, 1) for n in range(count + 1)]
    queues = {
        _spare.pop().hire(job, fatal) if parses and _spare else _Worker(job, fatal): deque(stretch)
        for stretch in (paths[start:end] for start, end in pairwise(edges))
    }
    try:
        for worker, queue in queues.items():
            worker.give(queue.popleft())
        while busy := {worker.pipe: worker for worker in queues if worker.path is not None}:
            while not wait(list(busy), 0) and (chore := next(chores, None)):
                chore()
            for pipe in wait(list(busy)):
                assert isinstance(pipe, Connection)
                worker = busy[pipe]
                if (finished := worker.collect(died)) is None:
                    continue
                if own := queues[worker]:
                    worker.give(own.popleft())
                elif longest := max(queues.values(), key=len):
                    worker.give(longest.pop())
                yield finished
    finally:
        for worker in queues:
            worker.stop()


class _Worker(Generic[_Result]):
    def __init__(self, job: Job[_Result] | None, fatal: set[Path]) -> None:
        self._job = job
        self._fatal = fatal  # shared by all the workers of a run
        self.path: Path | None = None
        self._start()

    def _start(self) -> None:
        self._parsing: Path | None = None
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(self._job, theirs), daemon=True)  # type: ignore[attr-defined]
        self._process.start()
        theirs.close()

    def hire(self, job: Job[_Result], fatal: set[Path]) -> _Worker[_Result]:
        """Gives a job to one that was started with none."""
        self._job, self._fatal = job, fatal
        with suppress(OSError):  # `collect` sees that it has died
            self.pipe.send(job)
        return self

    def give(self, path: Path) -> None:
        self.path = path
        with suppress(OSError):
            self.pipe.send((path, self._fatal))

    def collect(self, died: Callable[[Path], _Result]) -> tuple[Path, _Result] | None:
        """None while the job goes on."""
        path = self.path
        assert path is not None
        try:
            message = self.pipe.recv()
        except (EOFError, OSError):
            culprit = self._parsing
            self.stop()
            self._start()
            if culprit is not None:
                self._fatal.add(culprit)
                self.give(path)
                return None
            message = died(path), None
        if isinstance(message, _Parsing):
            self._parsing = message.path
            return None
        self.path = None
        result, error = message
        if error is not None:
            raise error
        return path, result

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


_spare: list[_Worker[Any]] = []


class ResidentWorker(Generic[_State]):
    """A worker that keeps its state from one task to the next, and does small jobs by itself.

    If it dies, the next one starts with a new state.
    """

    def __init__(self, new_state: Callable[[], _State]) -> None:
        self._new_state = new_state
        self._is_stopped = False
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # as the caller has threads
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_reside, args=(self._new_state, theirs))
        self._process.start()
        theirs.close()

    def run(self, task: Callable[[_State], _Result]) -> _Result:
        """A task that loses its worker is tried once more, and once for each file to blame."""
        fatal: set[Path | None] = set()
        while True:
            message = _Parsing(None)
            try:
                self._pipe.send((task, fatal))
                while isinstance(reply := self._pipe.recv(), _Parsing):
                    message = reply
            except (EOFError, OSError) as error:
                if self._is_stopped or message.path in fatal:
                    raise ObeliskError("the process that analyses files has died.") from error
                fatal.add(message.path)
                self._process.kill()
                self._start()
                continue
            if isinstance(reply, ObeliskError):
                raise reply
            return cast(_Result, reply)

    def stop(self) -> None:
        self._is_stopped = True
        self._process.kill()
        self._process.join()


def _reside(new_state: Callable[[], object], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    prepare_process()
    _Parent.pipe, _Parent.is_resident = pipe, True
    gc.disable()
    state = new_state()
    load_parser()
    gc.freeze()
    collected_at = 0.0
    with suppress(EOFError, OSError):  # the parent has gone
        while True:
            task, _Parent.fatal = pipe.recv()
            try:
                reply = _run_with_room(task, state)
            except ObeliskError as error:
                reply = error
            except Exception as error:
                traceback.print_exc()
                reply = ObeliskError(f"{describe_bug(error)}.")
            pipe.send(reply)
            gc.collect(0)
            if time.process_time() > collected_at + _BUSY_SECONDS and not pipe.poll(_IDLE_SECONDS):
                gc.collect()
                collected_at = time.process_time()


def _run_with_room(job: Callable[[_State], _Result], argument: _State) -> _Result:
    return job(argument)


# CPython keeps frames in chunks of 16 kB, and maps and unmaps one each time a call crosses an edge.
# Inference recurses across them all the time. One huge frame gets a chunk with room for the rest.
_run_with_room.__code__ = _run_with_room.__code__.replace(co_stacksize=2**17)


def _serve(job: Job[_Result] | None, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it, and stops us
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    prepare_process()
    _Parent.pipe, _Parent.is_resident = pipe, False
    # Syntax trees are huge and short-lived, and the collector would walk them again and again.
    # All that a job leaves in cycles is young, so one pass over that when it ends is enough.
    gc.freeze()
    gc.disable()
    parent = multiprocessing.parent_process()
    if job is None:
        load_parser()
        gc.freeze()
    while parent is None or parent.sentinel not in wait([pipe, parent.sentinel]):
        if job is None:
            job = pipe.recv()
            continue
        path, _Parent.fatal = pipe.recv()
        try:
            pipe.send_bytes(pickled((_run_with_room(job, path), None)))
        except BaseException as error:
            pipe.send((None, error))
        gc.collect(0)
