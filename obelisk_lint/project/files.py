"""Reading a source file: its bytes, its text, and where an offset lies in it."""

from __future__ import annotations

import codecs
import hashlib
import io
import os
import re
import stat
import tokenize
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from obelisk_lint.base.documents import decode_document
from obelisk_lint.source import Span, UnreadableError

MOST_BYTES = 200_000_000  # of any file; a notebook's outputs can be large

_TWO_LINES = re.compile(rb"([^\r\n]*)\r?\n?([^\r\n]*)")


class SourceText:
    """The text that is analysed, and the way back from its offsets to the file."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _line_starts(self) -> list[int]:
        # Not str.splitlines, which also splits at form feeds and U+2028.
        lines = io.StringIO(self.text + " ", newline="").readlines()[:-1]
        return [*accumulate(map(len, lines), initial=0)]

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def offset(self, line: int, column: int) -> int:
        return self._line_starts[min(line, len(self._line_starts)) - 1] + column - 1

    def span(self, start: int, end: int) -> Span:
        starts = self._line_starts
        first = bisect_right(starts, start)
        last = bisect_right(starts, end)
        return Span(first, start - starts[first - 1] + 1, last, end - starts[last - 1] + 1)

    def place(self, error: UnreadableError) -> Span:
        """Where an error that was found in the text lies in the file."""
        return error.span

    def quote(self, span: Span) -> tuple[str | None, int | None]:
        """The line to show for a span, and its column there if that is not the span's own."""
        return self.line(span.line), None

    def line(self, number: int) -> str:
        starts = self._line_starts
        if number > len(starts):
            return ""
        end = starts[number] if number < len(starts) else len(self.text)
        return self.text[starts[number - 1] : end].rstrip("\r\n")


def read_bytes(path: Path) -> bytes:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            os.scandir(path).close()  # a folder comes here when it cannot be listed; this says why
        if not stat.S_ISREG(status.st_mode):  # reading a pipe or a device may never end
            raise UnreadableError("it is not a regular file")
        if status.st_size > MOST_BYTES:
            raise UnreadableError(
                f"it is too large, with {status.st_size:,} bytes; the limit is {MOST_BYTES:,}"
            )
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(f"it cannot be opened: {error.strerror}") from error


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def python_encoding(data: bytes) -> str:
    """Unlike Python itself, `tokenize` knows no lone CR, and wants UTF-8 up to the coding line."""
    mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    lines = _TWO_LINES.match(data, len(mark))
    assert lines is not None
    first, second = (line.decode("ascii", "ignore").encode() + b"\n" for line in lines.groups())
    return tokenize.detect_encoding(iter([mark + first, second]).__next__)[0]


def decode_python(data: bytes) -> str:
    """Decodes as Python does: by the byte order mark or the coding line, else as UTF-8."""
    if b"\0" in data:
        raise UnreadableError("it has NUL bytes, so it is binary or UTF-16; Python cannot run it")
    try:
        text = data.decode(python_encoding(data))
        if not text.isascii():
            text.encode()  # a few codecs can spell half a surrogate pair
        return text
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        reason = f"it is not valid {error.encoding}; save it as UTF-8 or add a coding line"
        raise UnreadableError(reason, line) from error
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise UnreadableError(f"it cannot be decoded: {error}") from error


def decode_loosely(data: bytes) -> str:
    """Scripts and kernels declare no encoding, and all that is looked for in them is ASCII."""
    try:
        text = decode_document(data)
    except UnicodeDecodeError:
        text = data.decode("latin-1")
    if "\0" in text:
        raise UnreadableError("it has NUL bytes, so it is not text")
    return text


def display_path(path: Path) -> str:
    """Relative to the working directory, with `/`."""
    try:
        return Path(os.path.relpath(path)).as_posix()
    except ValueError:  # on another Windows drive
        return path.as_posix()


def absolute(path: str | Path) -> Path:
    """Without `..`, and with links left as the user sees them."""
    return Path(os.path.normpath(Path.cwd() / path))
