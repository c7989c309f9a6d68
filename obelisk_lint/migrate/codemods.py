"""Rewrites one use for a vendor's backend. What differs between vendors is data in backends/."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cached_property

from obelisk_lint.backends import targets
from obelisk_lint.backends.names import ATTENTION_SWITCHES, HAS_NCCL, OF_AUTOCAST, as_cuda, is_under
from obelisk_lint.backends.variables import Assignments
from obelisk_lint.checks.cuda_uses import assignments_in, turns_math_off
from obelisk_lint.languages.python.layout import CallLayout
from obelisk_lint.migrate.calls import CallPort
from obelisk_lint.migrate.destination import Destination
from obelisk_lint.migrate.edits import Edit, insert
from obelisk_lint.migrate.header import Header
from obelisk_lint.migrate.reasons import RefusedError
from obelisk_lint.migrate.source import PythonFile
from obelisk_lint.migrate.uses import LocatedUse
from obelisk_lint.migrate.words import refuse_values, respelled, selector_for, variables_to_port
from obelisk_lint.semantic.inference.values import Device, options, strings_in

_CUDA = targets()["cuda"]
_NUMBERED_BY_VENDOR = ("get_device_capability", "get_arch_list")
_AUTOCAST_PARAMETERS = ("enabled", "dtype", "cache_enabled")
_TAKES_A_DEVICE = {
    "torch.amp.GradScaler": "torch.amp.GradScaler",
    "torch.GradScaler": "torch.GradScaler",
    "torch.is_autocast_enabled": "torch.is_autocast_enabled",
    "torch.get_autocast_gpu_dtype": "torch.get_autocast_dtype",
}
_SPELLS_A_DEVICE = re.compile(r"(?<!args)(?<!self)\.device$|^torch\.device\(|^f?['\"]")
_LOADS_A_STORAGE = re.compile(r"map_location *= *lambda +(\w+) *, *\w+ *: *\1\.\w+\Z")
SIMPLE_VALUE = re.compile(r"[\w.]+(\[[\w'\"]+\])?")


class Codemods:
    def __init__(self, file: PythonFile, to: Destination, header: Header) -> None:
        self.file = file
        self.destination = to
        self.target = to.target
        self.header = header
        self._calls = [CallPort(file, module) for module in to.modules]

    def edits(self, use: LocatedUse) -> list[Edit]:
        """Raises `RefusedError` where there is no safe rewrite."""
        if use.kind == "string":
            return list(self.string(use))
        if use.kind == "selector":
            return list(self._selector(use))
        if use.kind == "name":
            return list(self._name(use))
        if not self.file[use.extent].endswith(use.source.device):
            raise RefusedError("indirect")
        return list(self.move(use) if use.name.endswith(".cuda") else self.is_there(use))

    def followers(self) -> Iterator[Edit]:
        """Edits of what names no backend, but must change once the file's devices do."""
        return iter(())

    def catch_up(self) -> list[Edit]:
        """Edits of what is read from a result that another file, or a person, has ported."""
        return [] if self.destination.is_portable else list(self._calls[0].catch_up())

    def device(self, use: LocatedUse) -> str:
        """An expression for the device's type."""
        quote = self.file.quote_at(use.extent.start)
        return f"{quote}{self.target.device}{quote}"

    def collectives(self, use: LocatedUse) -> str:
        """An expression for the backend of `torch.distributed`."""
        quote = self.file.quote_at(use.extent.start)
        return f"{quote}{respelled(use.source.collectives, use.source, self.destination)}{quote}"

    # Strings

    def string(self, use: LocatedUse) -> Iterator[Edit]:
        yield self._within(use, use.text, respelled(use.text, use.source, self.destination))

    def _selector(self, use: LocatedUse) -> Iterator[Edit]:
        old = next((n for n in use.source.variable_names if n in self.file[use.extent]), use.name)
        if old in variables_to_port(use.source, self.destination):
            new = selector_for(self.destination, self.file.text, self._within(use, old, "").start)
            refuse_values(self.destination, old, self._assignments)
            yield self._within(use, old, new)

    @cached_property
    def _assignments(self) -> Assignments:
        """With the values that inference finds, which the text alone does not show."""
        return assignments_in(self.file.graph)

    def _within(self, use: LocatedUse, old: str, new: str) -> Edit:
        start = self.file.text.find(old, *use.extent)
        if start < 0:  # it is written with escapes
            raise RefusedError("unclear")
        return Edit(start, start + len(old), new)

    # Methods

    def is_there(self, use: LocatedUse) -> Iterator[Edit]:
        if self.target.tensor_test:
            yield self.last_word(use, f"is_{self.target.device}")
        else:
            yield from self.compared_type(use, self.device)

    def compared_type(self, use: LocatedUse, device: Callable[[LocatedUse], str]) -> Iterator[Edit]:
        """`x.device.type == ...` for `x.is_cuda`."""
        if self.file[use.extent].endswith("Tensor.is_cuda"):
            raise RefusedError("indirect")
        test = self.last_word(use, f"device.type == {device(use)}")
        if self.file.stands_free(use.extent, is_a_test=True):
            yield test
        else:
            yield from (insert(use.extent.start, "("), test._replace(text=f"{test.text})"))

    def move(self, use: LocatedUse) -> Iterator[Edit]:
        line = self.file.text[self.file.line_start(use.extent.start) : use.extent.end]
        storages_move = self.target.plugin or self.target.speaks_cuda
        if _LOADS_A_STORAGE.search(line) and not storages_move:
            raise RefusedError("storage")
        if self.target.method:
            yield self.last_word(use, self.target.method)
            return
        call = self.file.call_of(use.extent)
        if call is None or self.file[use.extent].endswith(("Tensor.cuda", "Module.cuda")):
            raise RefusedError("indirect")
        positional = [each for each in call.arguments if each.keyword in ("", "device")]
        if len(positional) > 1 or any(each.keyword.startswith("*") for each in call.arguments):
            raise RefusedError("arguments")
        yield self.last_word(use, "to")
        if positional:
            yield from self.indexed_device(use, *positional[0].value)
        else:
            yield self.first_argument(call, self.device(use))

    def indexed_device(self, use: LocatedUse, start: int, end: int) -> Iterator[Edit]:
        """For the argument of `.cuda()`. Where a process has one device, it can mean no other."""
        if SIMPLE_VALUE.fullmatch(self.file.text, start, end):
            yield Edit(start, end, self.device(use))
        elif not self.is_a_device(start, end):
            raise RefusedError("arguments")

    def is_a_device(self, start: int, end: int) -> bool:
        """Whether an argument is surely a device or a string, and neither an index nor None."""
        if _SPELLS_A_DEVICE.search(self.file.text[start:end]):
            return True
        reference = self.file.layout.references.get(start)
        if reference is None or not self.file.text[start:end].isidentifier():
            return False
        values = options(self.file.module.top.value(reference.term))
        return bool(values) and all(type(v) is Device or any(strings_in(v)) for v in values)

    def last_word(self, use: LocatedUse, word: str) -> Edit:
        old = re.split(r"[.\s]", self.file[use.extent])[-1]
        return Edit(use.extent.end - len(old), use.extent.end, word)

    def first_argument(self, call: CallLayout, text: str) -> Edit:
        if not call.arguments:
            return insert(call.inside, text)
        is_on_a_new_line = self.file.text[call.inside] in "\r\n"
        return insert(call.inside, f"{text}," if is_on_a_new_line else f"{text}, ")

    # Names

    def _name(self, use: LocatedUse) -> Iterator[Edit]:
        mention = use.mention
        is_numbered = use.name.endswith(_NUMBERED_BY_VENDOR) and (not mention or mention.is_operand)
        if is_numbered or (mention and mention.compared_at):
            raise RefusedError("threshold")
        if is_under(use.name, _CUDA.version):
            raise RefusedError("version")
        call = self.file.call_of(use.extent)
        if use.name.endswith("Backend.NCCL") and use.root:  # which is just a string
            yield Edit(*use.extent, self.collectives(use))
        elif use.name == HAS_NCCL and call:
            yield from self.respell(use, "torch.distributed.is_backend_available")
            yield self.first_argument(call, self.collectives(use))
        elif use.name in _TAKES_A_DEVICE:
            yield from self._with_device(use)
        elif is_under(use.name, "torch.cuda.amp") and not self.destination.has("amp"):
            yield from self._mixed_precision(use)
        elif is_under(use.name, "torch.cuda"):
            yield from self.member(use)
            yield from self._fitted(use)
        elif is_under(use.name, _CUDA.process_group):
            yield from self._process_group(use, call)
        elif use.name in ATTENTION_SWITCHES:
            is_off = mention is not None and turns_math_off(mention)
            raise RefusedError("math-attention" if is_off else "neutral-switch")
        elif not use.name.startswith("torch."):  # a plug-in's own, such as a fused operator
            raise RefusedError("no-counterpart")
        else:
            yield from self.respell(use, self.setting(use))

    def member(self, use: LocatedUse) -> Iterator[Edit]:
        """Of `torch.cuda`."""
        counterpart = self.destination.counterpart(use.name)
        if counterpart is None and use.name == "torch.cuda.OutOfMemoryError":
            counterpart = "torch.OutOfMemoryError"
        if counterpart is None:
            raise RefusedError("no-counterpart")
        yield from self.respell(use, counterpart)

    def _fitted(self, use: LocatedUse) -> Iterator[Edit]:
        """Of its arguments, and of what is read from its result. Portable code can have none."""
        for port in self._calls:
            edits = list(port.edits(use, lambda: self.header.torch(use)))
            if edits and self.destination.is_portable:
                raise RefusedError("differs-by-backend")
            yield from edits

    def _process_group(self, use: LocatedUse, call: CallLayout | None) -> Iterator[Edit]:
        """Only the class itself, as `isinstance` takes it, is the same thing on the target."""
        own = self.target.process_group
        if call or use.name != _CUDA.process_group or not own.startswith("torch."):
            raise RefusedError("process-group")
        yield from self.respell(use, own)

    def setting(self, use: LocatedUse) -> str:
        """The target's name for one of CUDA's that is outside `torch.cuda`."""
        target = self.target
        if use.name == _CUDA.profiler_activity:
            if not target.profiler_activity.startswith("torch.profiler."):
                raise RefusedError("no-activity")
            return target.profiler_activity
        flag = {_CUDA.tf32: target.tf32, _CUDA.tf32_convolution: target.tf32_convolution}
        if not flag.get(use.name):
            raise RefusedError("no-flag" if use.source.speaks_cuda else "no-counterpart")
        if target.tf32 == target.tf32_convolution and self._sets_tf32_apart():
            raise RefusedError("one-flag")
        return flag[use.name]

    def _sets_tf32_apart(self) -> bool:
        writes = [m for m in self.file.graph.mentions if m.use == "write"]
        written = [
            [m.arguments[0].text.rpartition("=")[2].strip() for m in writes if m.name == flag]
            for flag in (_CUDA.tf32, _CUDA.tf32_convolution)
        ]
        products, convolutions = written
        # CUDA's products stay in float32 until their own flag is set.
        return bool(convolutions) and convolutions != (products or ["False"] * len(convolutions))

    def _with_device(self, use: LocatedUse) -> Iterator[Edit]:
        call = self.file.call_of(use.extent)
        if call is None or self.destination.torch < (2, 4):
            raise RefusedError("arguments")
        if _TAKES_A_DEVICE[use.name] != use.name:
            yield from self.respell(use, _TAKES_A_DEVICE[use.name])
        yield self.first_argument(call, self.device(use))

    def _mixed_precision(self, use: LocatedUse) -> Iterator[Edit]:
        """Through `torch.amp`, where the backend has no `amp` of its own."""
        file, name = self.file, use.name.rpartition(".")[2]
        if name not in OF_AUTOCAST:
            raise RefusedError("no-counterpart")
        if use.root is None:
            raise RefusedError("indirect")
        yield from self.respell(use, f"torch.amp.{name}")
        call, is_custom = file.call_of(use.extent), name.startswith("custom")
        if call is None:
            is_decorator = file.text.endswith("@", 0, use.extent.start)
            if is_custom and is_decorator:
                yield insert(use.extent.end, f"(device_type={self.device(use)})")
            elif not file.is_annotation(use.block):
                raise RefusedError("not-called")
            return
        keywords = [each.keyword for each in call.arguments]
        if "*" in keywords or (is_custom and "" in keywords):
            raise RefusedError("not-called")
        yield self.first_argument(call, "device_type=" * is_custom + self.device(use))
        for argument, parameter in zip(call.arguments, _AUTOCAST_PARAMETERS, strict=False):
            if name == "autocast" and not argument.keyword:
                yield insert(argument.value.start, f"{parameter}=")

    def respell(self, use: LocatedUse, name: str) -> Iterator[Edit]:
        """Keeps as much of the user's way to the name as still leads there."""
        start, end = use.extent
        written = self.file[use.extent]
        if use.root is None:
            # What it is reached through gets ported where that is assigned.
            if not self.follows_its_holder(use, name):
                raise RefusedError("indirect")
            return
        head, root = written.partition(".")[0].rstrip(), use.root
        if use.binding is None:  # as `self.torch.cuda.synchronize`
            head = re.split(r"(?<=\btorch)\b", written)[0]
        if name.startswith(f"{root}.") and as_cuda(root, use.source) is None:
            yield Edit(start + len(head), end, name.removeprefix(root))
        else:
            yield Edit(start, end, self.header.torch(use) + name.removeprefix("torch"))

    def follows_its_holder(self, use: LocatedUse, name: str) -> bool:
        return name == use.name.replace("torch.cuda", f"torch.{self.target.device}", 1)
