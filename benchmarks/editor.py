"""Times `server` from an edit of timm to its diagnostics, in turn with importing libcst."""

from __future__ import annotations

import asyncio
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from benchmarks.speed import Bench, one_line_statements

FILES = {
    "the median model": 0.5,
    "a large model": 0.9,
    "the second largest": 0.99,
    "the largest model": 0.999,
}
PAIRS = 11


class Typist:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._client = LanguageClient("benchmark", "1")
        self._published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()
        self._client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self._published.put_nowait(params)
        )
        self._version = 0

    async def start(self) -> None:
        bench, client = self._bench, self._client
        command = sys.executable, "-m", "obelisk_lint", "server"
        await client.start_io(*command, cwd=bench.folder, env=bench.environment)
        await client.initialize_async(
            types.InitializeParams(
                types.ClientCapabilities(),
                root_uri=bench.folder.as_uri(),
                initialization_options={"cards": ["s4000"]},
            )
        )
        client.initialized(types.InitializedParams())

    async def stop(self) -> None:
        await self._client.shutdown_async(None)
        self._client.exit(None)
        await self._client.stop()  # type: ignore[no-untyped-call]

    async def open(self, uri: str, text: str) -> float:
        start = time.perf_counter()
        item = types.TextDocumentItem(uri, "python", self._version, text)
        self._client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self._answered(uri) - start

    async def type(self, uri: str, text: str) -> float:
        self._version += 1
        start = time.perf_counter()
        document = types.VersionedTextDocumentIdentifier(self._version, uri)
        whole = types.TextDocumentContentChangeWholeDocument(text)
        self._client.text_document_did_change(types.DidChangeTextDocumentParams(document, [whole]))
        return await self._answered(uri) - start

    async def _answered(self, uri: str) -> float:
        while True:
            published = await self._published.get()
            if (published.uri, published.version) == (uri, self._version):
                for each in published.diagnostics:
                    if each.code in (None, "source.unreadable"):
                        raise SystemExit(each.message)
                return time.perf_counter()


def with_a_statement_repeated(text: str, chance: random.Random) -> str:
    lines = text.splitlines(keepends=True)
    statement = chance.choice(list(one_line_statements(text)))
    lines.insert(statement.lineno, lines[statement.lineno - 1])
    return "".join(lines)


async def measure(bench: Bench) -> None:
    """Each file stays open, with its edits, while the next is edited."""
    typist = Typist(bench)
    await typist.start()
    for label, share in FILES.items():
        file, chance = bench.model(share), random.Random(0)
        text = file.read_text(encoding="utf-8")
        opening = await typist.open(file.as_uri(), text)
        print(f"{label}: {file.name}, {len(text.splitlines()):,} lines, opened in {opening:.1f} s")
        floors, edits = [], []
        for _ in range(PAIRS):
            await asyncio.sleep(0.2)  # the other buffers are checked after the edited one
            floors.append(bench.python("-c", "import libcst").wall)
            text = with_a_statement_repeated(text, chance)
            edits.append(await typist.type(file.as_uri(), text))
        ratios = sorted(edit / floor for edit, floor in zip(edits, floors, strict=True))
        print(
            f"  import libcst {statistics.median(floors):.2f} s, "
            f"an edit {statistics.median(edits):.2f} s: {statistics.median(ratios):.2f} times "
            f"({ratios[0]:.2f} to {ratios[-1]:.2f})",
            flush=True,
        )
    await typist.stop()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Bench("timm", Path(folder).resolve())))


if __name__ == "__main__":
    main()
