"""The server, as an editor sees it."""

import json

import pytest
from lsprotocol import types

STD = "import torch\n\ndef spread(x):\n    return torch.std(x)\n"
CLEAN = STD.replace("std", "relu")
MISSING, NAMESPACE = "card.missing-operator", "device.namespace"
SYNC = "import torch\n\ndef wait():\n    torch.cuda.synchronize()\n"


def places(diagnostics):
    return sorted(
        (d.code, d.range.start.line + 1, d.range.start.character + 1) for d in diagnostics
    )


def test_the_answers_are_those_of_the_command_line(editor, project):
    settings = 'cards = ["s4000"]\nignore = ["device.cuda-call"]\nexclude = ["old/"]\n'
    project.write({"obelisk-lint.toml": settings + 'baseline = "known.json"\n', "model.py": STD})
    project.run("check", ".", "--update-baseline")
    more = "    y = torch.var(x).cuda()\n    torch.cuda.synchronize()  # obelisk: ignore[device]\n"
    files = {
        "model.py": STD + f"\ndef more(x):\n{more}    return y.to('cuda')\n",
        "old/model.py": STD,
        "run.sh": "CUDA_VISIBLE_DEVICES=0 python model.py\n",
        "requirements.txt": "flash-attn\n-r more.txt\n",
        "more.txt": "cupy-cuda12x\n",
        "Dockerfile": "FROM nvidia/cuda:12.1.0-base-ubuntu22.04\n",
        "notes.md": "torch.cuda\n",
    }
    findings = project.write(files).findings("check", ".")
    assert {f["path"] for f in findings} == files.keys() - {"old/model.py", "notes.md"}
    for name in files:
        expected = [(f["rule"], f["line"], f["column"]) for f in findings if f["path"] == name]
        assert places(editor.open(name).diagnostics(name)) == sorted(expected)


def test_diagnostics_follow_typing_and_go_with_the_buffer(editor, project):
    project.write({"model.py": CLEAN})
    assert editor.open("model.py").rules("model.py") == []
    assert editor.type("model.py", STD).rules("model.py") == [MISSING]
    (broken,) = editor.type("model.py", STD + "def (\n").diagnostics("model.py")
    assert (broken.code, broken.range.start.line) == ("source.unreadable", 4)
    for lines in range(30):
        editor.type("model.py", "\n" * lines + STD)
    assert places(editor.diagnostics("model.py")) == [(MISSING, 33, 12)]
    editor.type("model.py", STD).close("model.py")
    editor.comes_to("model.py", [])
    assert editor.open("model.py").rules("model.py") == []
    assert (project.root / "model.py").read_text() == CLEAN


@pytest.mark.parametrize("name", ["new/model.py", "untitled:Untitled-1"])
def test_a_buffer_that_was_never_saved(editor, name):
    assert editor.open(name, STD).rules(name) == [MISSING]


def test_one_file_changes_the_diagnostics_of_another(editor, project):
    project.write({"parts.py": "import torch\nf = torch.relu\n"})
    user = "import torch\nfrom parts import f\ny = f(torch.ones(3))\n"
    assert editor.open("parts.py").open("user.py", user).rules("user.py") == []
    editor.type("parts.py", "import torch\nf = torch.std\n").comes_to("user.py", [MISSING])
    assert editor.type("parts.py", "f = (").rules("parts.py") == ["source.unreadable"]
    assert editor.type("user.py", user + "\n").rules("user.py") == [MISSING]
    editor.close("parts.py")
    editor.comes_to("user.py", [])
    assert types.WORKSPACE_DID_CHANGE_WATCHED_FILES in [r.method for r in editor.registered]
    editor.write("parts.py", "import torch\nf = torch.std\n")
    editor.comes_to("user.py", [MISSING])


def test_a_function_is_used_as_soon_as_a_buffer_names_it(editor, project):
    main = "import waiting\nif __name__ == '__main__':\n    pass\n"
    project.write({"README.md": "", "waiting.py": SYNC, "main.py": main})
    (unused,) = editor.open("waiting.py").diagnostics("waiting.py")
    assert "Nothing in the project uses this file's `wait`" in unused.message
    editor.open("main.py", main.replace("pass", "waiting.wait()")).until(
        lambda: unused not in editor.published[editor.uri("waiting.py")].diagnostics
    )
    (used,) = editor.diagnostics("waiting.py")
    assert used.severity == types.DiagnosticSeverity.Error


def test_a_caller_that_was_never_saved_counts(editor, project):
    project.write({"waiting.py": SYNC})
    (before,) = editor.open("waiting.py").diagnostics("waiting.py")
    guarded = "import torch\nfrom waiting import wait\nif torch.cuda.is_available():\n    wait()\n"
    editor.open("main.py", guarded).until(
        lambda: before not in editor.published[editor.uri("waiting.py")].diagnostics
    )
    (after,) = editor.diagnostics("waiting.py")
    assert after.severity > before.severity
    assert editor.uri("main.py") in [each.location.uri for each in after.related_information]


@pytest.mark.parametrize("start", ["", "\ufeff", "# coding: latin-1\r\n"])
def test_columns_count_utf_16(editor, start):
    word = "é" if "latin" in start else "é😀\u2028😀"
    line = f"import torch; s = '{word}\f'; y = torch.std(torch.ones(3))"
    (found,) = editor.open("model.py", f"{start}{line}\r\n").diagnostics("model.py")
    text = f"{start}{line}".split("\r\n")[found.range.start.line].encode("utf-16-le")
    marked = text[2 * found.range.start.character : 2 * found.range.end.character]
    assert marked.decode("utf-16-le") == "torch.std(torch.ones(3))"
    assert (
        editor.hover("model.py", found.range.start.line, found.range.start.character).range
        == found.range
    )
    assert editor.hover("model.py", found.range.start.line, found.range.start.character - 1) is None


def test_settings_are_reloaded(editor):
    assert editor.open("model.py", STD + "torch.cuda.synchronize()\n").rules("model.py") == [
        MISSING,
        NAMESPACE,
    ]
    editor.write("obelisk-lint.toml", "")  # with no card, as `inspect`
    editor.comes_to("model.py", [NAMESPACE])
    editor.write("obelisk-lint.toml", 'crads = ["s4000"]\n')
    editor.comes_to("model.py", [None])
    assert "Did you mean cards?" in editor.diagnostics("model.py")[0].message
    assert editor.type("model.py", STD).rules("model.py") == [None]
    assert editor.hover("model.py", 3, 18) is None
    assert len(editor.shown) == 1
    editor.write("obelisk-lint.toml", 'cards = ["cuda"]\n')
    editor.comes_to("model.py", [])
    editor.configure({"cards": ["s4000"]})
    editor.comes_to("model.py", [MISSING])
    editor.configure({"cards": "s4000"})
    editor.comes_to("model.py", [None])


def test_a_hover_has_each_operator_on_each_card(editor, project):
    card = 'name = "[a](b)|<i>"\nbase = "cuda"\n[[operator]]\nname = "std"\nstatus = "wrong"\n'
    project.write({"card.toml": card, "obelisk-lint.toml": 'cards = ["s4000", "card.toml"]\n'})
    lines = editor.open("model.py", STD).hover("model.py", 3, 18).contents.value.splitlines()
    assert lines[0] == "**torch.std**"
    assert lines[2] == r"| Operator | s4000 | \[a\](b)\|\<i\> |"
    assert lines[4] == "| std | **missing (published)** | **wrong results (declared)** |"
    editor.write("card.toml", card.replace('"wrong"', '"missing"'))
    assert "| **missing (declared)** |" in editor.hover("model.py", 3, 18).contents.value
    assert editor.hover("model.py", 99, 0) is None


def test_a_port_changes_a_whole_value_in_buffers_and_files(editor, project):
    saved = 'import torch\n\ndef place(x, d):\n    if d == "cuda":\n        return x.to(d)\n'
    project.write({"placing.py": saved, "main.py": ""})
    main = 'import torch\r\nfrom placing import place\r\n"😀"; place(torch.ones(1), "cuda")\r\n'
    (found,) = editor.open("main.py", main).diagnostics("main.py")
    port, _ = editor.actions("main.py", found)
    assert (port.title, port.edit) == ("Port to MUSA", None)
    results = editor.choose(port)
    assert results["main.py"].endswith('\r\n"😀"; place(torch.ones(1), "musa")\r\n')
    assert 'if d == "musa":' in results["placing.py"]
    assert places(editor.type("main.py", main).diagnostics("main.py")) == places([found])


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "a.py",
            "import torch\ntorch.cuda.synchronize()  # é😀",
            "😀  # obelisk: ignore[device.namespace]",
        ),
        ("a.py", 'import torch\ntorch.cuda.init("""\n""")\n', "# obelisk: ignore"),
        (
            "a.py",
            "import torch\nx = torch.cuda.synchronize() \\\n  or 1\n",
            "or 1  # obelisk: ignore[",
        ),
        (
            "a.sh",
            "if true; then\r\n  env \\\r\n  nvidia-smi\r\nfi\r\n",
            "then\r\n  # obelisk: ignore[",
        ),
        ("Dockerfile", "FROM nvidia/cuda:12.1.0-base-ubuntu22.04\n", "]\nFROM"),
        ("a.cu", "#include <cuda_runtime.h>\n", "// obelisk: ignore["),
    ],
)
def test_a_suppression_is_in_the_syntax_of_its_file(editor, name, text, expected):
    found, *others = editor.open(name, text).diagnostics(name)
    (action,) = (
        a for a in editor.actions(name, found) if a.title.startswith(f"Ignore {found.code}")
    )
    assert expected in editor.choose(action)[name]
    assert editor.rules(name) == [each.code for each in others]


def test_json_has_no_comments(editor):
    text = json.dumps({"device": "cuda"})
    (found,) = editor.open("config.json", text).diagnostics("config.json")
    assert not [a for a in editor.actions("config.json", found) if "Ignore" in a.title]


PLUGIN = """
import os
from pathlib import Path
from obelisk_lint.checks.plugin import Family

family = Family(Path(__file__).with_name("loud.toml"))

@family.rule("loud.rule")
def rule(context):
    os.write(1, b"Content-Length: 5\\r\\n\\r\\nnoise")
    if os.path.exists("die"):
        os.remove("die")
        os._exit(1)
    return ()
"""


def test_a_plain_client_and_a_plugin_that_prints_and_dies(start_editor, project, private_cache):
    keys = "summary", "explanation", "remedy", "bad", "good"
    rule = '[[rule]]\nid = "loud.rule"\nlevel = "note"\n' + "".join(f'{k} = "x"\n' for k in keys)
    files = {
        "site/loud.py": PLUGIN,
        "site/loud.toml": rule,
        "site/loud-1.dist-info/METADATA": "Name: loud\nVersion: 1\n",
        "site/loud-1.dist-info/entry_points.txt": "[obelisk_lint.rules]\nloud = loud:family\n",
        "work/multiprocessing.py": "raise SystemExit('the project was imported')\n",
        "work/die": "",
        "work/waiting.py": SYNC,
    }
    root = project.write(files).root
    able, options = types.ClientCapabilities(), {"target": "npu"}
    (root / "site/link").symlink_to(root / "work")
    editor = start_editor(root / "site/link", private_cache, able, options, [root / "site"])
    try:
        (found,) = editor.open("waiting.py").diagnostics("waiting.py")
        assert not (root / "work/die").exists()
        port, _ = editor.actions("waiting.py", found)
        assert port.edit.changes
        assert "torch.npu.synchronize()" in editor.choose(port)["waiting.py"]
        assert editor.type("waiting.py", SYNC).rules("waiting.py") == [NAMESPACE]
        project.write({"work/obelisk-lint.toml": 'ignore = ["device"]\n'})  # and nobody says so
        editor.comes_to("waiting.py", [])
    finally:
        code, written = editor.stop()
    assert code == 0
    assert "noise" in written
