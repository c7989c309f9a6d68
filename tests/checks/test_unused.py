"""A finding in code that an application never runs is a note."""

import json

import pytest

from obelisk_lint.semantic.references import references_in_python

INSPECT = ("inspect", ".", "--target", "npu")
HELPERS = "import torch\ndef kept(x):\n    return x\ndef gather(x):\n    return x.cuda()\n"
MOVE = "def gather(x):\n    return x.cuda()\n"
NET = "import torch\nclass Net(torch.nn.Module):\n    def f(self, x):\n        x.cuda()\n"
SUBCLASS = NET.replace("torch.nn.Module", "Base")
MAIN = "import helpers\nif __name__ == '__main__':\n    helpers.kept(1)\n"
APPLICATION = {"README.md": "Run `python main.py`.\n", "main.py": MAIN, "helpers.py": HELPERS}


def level(project, *arguments):
    found = project.findings(*arguments or INSPECT)
    (only,) = (each["level"] for each in found if each["rule"] == "device.cuda-call")
    return only


def test_it_is_a_note_that_says_why_and_is_no_blocker(project):
    report = project.write(APPLICATION).report(*INSPECT)
    (finding,) = report["findings"]
    assert finding["level"] == "note"
    assert finding["message"].endswith("Nothing in the project uses this file's `gather`.")
    assert report["summary"]["blockers"] == 0


@pytest.mark.parametrize(
    "files",
    [
        {"main.py": f"{MAIN}    # helpers.gather(1)\n"},
        {"main.py": f"import torch.distributed as dist\n{MAIN}    dist.gather(1)\n"},
        {"main.py": f"def gather(x):\n    return x\n{MAIN}    gather(1)\n"},
        {"main.py": f"{MAIN}def spare():\n    return helpers.gather(1)\n"},
        {"other.py": "from helpers import kept\neval(input())\n"},
        {"main.py": f"from helpers import gather\n{MAIN}"},
        {"main.py": f"from helpers import gather\n{MAIN}def spare():\n    gather(1)\n"},
        {"main.py": f"from helpers import *\n{MAIN}"},
        {"helpers.py": f"__all__ = ['kept']\n__all__ += ['gather']\n{HELPERS}"},
        {"helpers.py": HELPERS.replace("def gather", "@torch.no_grad()\ndef gather")},
        {"helpers.py": f"from functools import cache\n@cache\n{MOVE}"},
        {"helpers.py": f"{NET}class Spare(Net):\n    pass\n"},
        {"helpers.py": f"from main import Base\n{SUBCLASS}", "main.py": f"{MAIN}class Base: pass"},
        {"pyproject.toml": "[tool.ruff]\n", "setup.cfg": "[flake8]\n"},
        {"helpers.py": f"{HELPERS}def spare(x):\n    return gather(spare(x))\n"},
        {"helpers.py": NET},
    ],
)
def test_what_is_no_use(project, files):
    assert level(project.write(APPLICATION | files)) == "note"


@pytest.mark.parametrize(
    "line",
    [
        "helpers.gather(1)",
        "from helpers import gather as g",
        "from helpers import *\ngather(1)",
        "import sys\nsys.path.append('elsewhere')\nfrom lost import gather",
        "getattr(helpers, input())",
        "helpers.__dict__[input()]",
        "TABLE = {'a': helpers}",
        "eval(input())",
        "load('helpers.gather')",
        "import torch\nfrom helpers import gather\ntorch.load('whole.pt', 'cpu')",
        "import pydoc\npydoc.locate(f'helpers.{input()}')",
        "def get(name, module=helpers):\n    return getattr(module, name)",
        "import importlib\ngetattr(importlib.import_module(input()), input())",
        "def f():\n    return helpers.gather(1)\nf()",
        "def broken(:\n    helpers.gather(1)",
    ],
)
def test_a_use_in_another_file(project, line):
    assert level(project.write({**APPLICATION, "other.py": f"import helpers\n{line}\n"})) == "error"


@pytest.mark.parametrize(
    "line",
    [
        "TABLE = [gather]",
        "other = gather",
        "def kept(x, f=gather):\n    return f(x)",
        "def kept(x):\n    return (lambda: gather(x))()",
        "def kept(x):\n    yield gather",
        "def kept(x):\n    return globals()[x]",
        "@gather\ndef spare():\n    pass",
        "class Spare:\n    step = gather",
        "import fire\nfire.Fire()",
        "import sys\ngetattr(sys.modules[__name__], input())",
    ],
)
def test_a_use_in_its_own_file(project, line):
    assert level(project.write({**APPLICATION, "helpers.py": f"{HELPERS}{line}\n"})) == "error"


@pytest.mark.parametrize(
    "source",
    [
        "@registry.add\ndef f(x):\n    x.cuda()",
        "class Net(registry.Base):\n    def f(self, x):\n        x.cuda()",
        "class Net:\n    zero = torch.zeros(1).cuda()",
        "def f(zero=torch.zeros(1).cuda()):\n    return zero",
        "def test_it(x):\n    x.cuda()",
        "def setup_module(x):\n    x.cuda()",
        "@torch.library.custom_op('own::f', mutates_args=())\ndef f(x):\n    x.cuda()",
        f"class Base(registry.Root):\n    pass\n{SUBCLASS}",
        f"class Base(metaclass=registry.Meta):\n    pass\n{SUBCLASS}",
        f"class Base:\n    def __init_subclass__(cls):\n        pass\n{SUBCLASS}",
        f"class Base:\n    pass\n{SUBCLASS}ALL = Base.__subclasses__()",
        f"Base = registry.make()\n{SUBCLASS}",
        f"{NET}class Own(Net):\n    pass\nOwn()",
        f"{NET}@registry.add\nclass Own(Net):\n    pass",
    ],
)
def test_what_runs_without_being_named(project, source):
    helpers = f"import registry, torch\n{source}\n"
    assert level(project.write({**APPLICATION, "helpers.py": helpers})) == "error"


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": "Call `helpers.gather(x)`.\n"},
        {"README.txt": "Call gather.\n"},
        {"run.bat": "python main.py --step gather\n"},
        {"configs/state.yaml": "target: helpers.gather\n"},
        {"model.yaml": "target: helpers.gather\n"},
        {"run.sh": "python main.py --step gather\n"},
        {"Procfile": "web: gunicorn helpers:gather\n"},
        {"fast.pyx": "from helpers import gather\n"},
        {"main.py": MAIN.replace("helpers", "hubconf"), "hubconf.py": HELPERS, "helpers.py": ""},
        {"setup.py": ""},
        {"pyproject.toml": "[project]\n"},
        {"pyproject.toml": "[build-system]\n"},
        {"__init__.py": ""},
        {"main.py": "import helpers\n"},
        {"main.py": "if __name__ == '__main__':\n    pass\n"},
        {"common.py": "from helpers import *\n"},
    ],
)
def test_code_that_something_out_of_sight_may_use(project, files):
    assert level(project.write(APPLICATION | files)) == "error"


def test_a_module_that_only_shares_its_name_with_an_imported_one_is_loaded_some_other_way(project):
    files = {**APPLICATION, "helpers.py": "", "served/helpers.py": HELPERS}
    assert level(project.write(files)) == "error"


@pytest.mark.parametrize("line", ["from helpers import gather", "from common import *"])
@pytest.mark.parametrize(("use", "expected"), [("", "note"), ("vars(offers)[input()]", "error")])
def test_what_a_module_imports_is_offered_with_its_own_names(project, line, use, expected):
    files = {"offers.py": line, "common.py": "from helpers import *"}
    files["main.py"] = f"import offers, common\n{MAIN}{use}\n"
    assert level(project.write(APPLICATION | files)) == expected


@pytest.mark.parametrize("line", ["from . import helpers", "from ..lib.helpers import kept"])
def test_a_relative_import_leads_to_a_module(project, line):
    files = {**APPLICATION, "helpers.py": "", "lib/helpers.py": HELPERS, "lib/user.py": line}
    assert level(project.write(files)) == "note"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("import models", "note"),
        ("import models.other as other\nvars(other)", "note"),
        ("import models.other\nvars(models)", "error"),
        ("import models\neval(f'models.{name}.get_{kind}')", "error"),
        ("import models\ngetattr(getattr(models, name), name.upper())", "error"),
        ("from importlib import import_module\nvars(import_module('models.' + name))", "error"),
        ("from importlib import import_module\nimport_module('datasets.' + name)", "note"),
    ],
)
def test_a_package_that_is_searched_offers_all_its_modules(project, line, expected):
    package = {"models/__init__.py": "from . import net\n", "models/net.py": HELPERS}
    files = {**APPLICATION, **package, "helpers.py": "", "tools/build.py": line}
    assert level(project.write(files)) == expected


@pytest.mark.parametrize(("module", "expected"), [("models.net", "error"), ("models.gan", "note")])
def test_a_module_that_is_named_to_a_loader_in_another_file(project, module, expected):
    loader = "import importlib\ndef load(m, c):\n    return vars(importlib.import_module(m))[c]\n"
    main = f"import models.net, tools.load\n{MAIN}    tools.load.load({module!r}, input())\n"
    files = {"models/net.py": HELPERS, "helpers.py": "", "tools/load.py": loader, "main.py": main}
    assert level(project.write(APPLICATION | files)) == expected


def test_a_shell_line_of_a_notebook_is_a_use(project):
    cell = {"cell_type": "code", "source": ["!python main.py --step gather"]}
    notebook = json.dumps({"nbformat": 4, "metadata": {}, "cells": [cell]})
    assert level(project.write({**APPLICATION, "demo.ipynb": notebook})) == "error"


def test_a_file_that_git_ignores_is_a_user_if_it_is_named(project):
    project.write({**APPLICATION, ".gitignore": "data\n", "data/a.py": "helpers.gather(1)\n"})
    assert level(project, "inspect", "helpers.py", "data/a.py", "--target", "npu") == "error"


def test_a_bug_in_reading_one_file_does_not_stop_the_search(project, monkeypatch):
    def read(parsed):
        return 1 / 0 if parsed.path.name == "other.py" else references_in_python(parsed)

    monkeypatch.setattr("obelisk_lint.semantic.unused.references_in_python", read)
    assert level(project.write({**APPLICATION, "other.py": "helpers.gather(1)\n"})) == "error"


def test_loose_files_are_no_application(project):
    assert level(project.write({"main.py": MAIN, "helpers.py": HELPERS})) == "error"


def test_an_entry_point_is_a_use(project):
    assert level(project.write(APPLICATION), *INSPECT, "--entry", "helpers.py:gather") == "error"


def test_one_file_gets_the_answer_of_its_project_after_each_edit(project, monkeypatch):
    monkeypatch.setattr("obelisk_lint.project.workspace._SETTLED_NANOSECONDS", 0)
    alone = "inspect", "helpers.py", "--target", "npu"
    assert level(project.write(APPLICATION), *alone) == "note"
    assert level(project.write({"main.py": f"{MAIN}    helpers.gather(1)\n"}), *alone) == "error"
    assert level(project.write({"main.py": MAIN}), *alone) == "note"


def test_it_is_still_ported(project):
    project.write(APPLICATION).run("migrate", ".", "--target", "npu", "--apply")
    assert "x.npu()" in (project.root / "helpers.py").read_text()


SELF_TEST = "if __name__ == '__main__':\n    for x in torch.ones(2):\n        x.cuda()\n"
WITH_A_SELF_TEST = APPLICATION | {"helpers.py": "import lib.net\n", "lib/net.py": SELF_TEST}


def test_the_self_test_of_a_module_that_is_only_imported_is_a_note(project):
    (finding,) = project.write(WITH_A_SELF_TEST).findings(*INSPECT)
    assert finding["level"] == "note"
    assert finding["message"].endswith("so the code under its `__main__` does not run.")


@pytest.mark.parametrize(
    "files",
    [
        {"helpers.py": ""},
        {"helpers.py": "import net\n", "lib/net.py": "", "net.py": SELF_TEST},
        {"README.md": "Run `python lib/net.py`.\n"},
        {"run.sh": "python -m lib.net\n"},
        {"other.py": "import os\nos.system('python lib/net.py')\n"},
        {"lib/net.py": SELF_TEST.replace("torch.ones(2)", "f()")},
        {"lib/net.py": f"{SELF_TEST}    x.backward()\n"},
        {"lib/net.py": f"{SELF_TEST}    torch.save(x, 'x.pt')\n"},
        {"helpers.py": "import lib.__main__\n", "lib/net.py": "", "lib/__main__.py": SELF_TEST},
        {"lib/net.py": f"import argparse\n{SELF_TEST}"},
        {"lib/net.py": f"import sys\n{SELF_TEST}    print(sys.argv[1])\n"},
        {"lib/net.py": f"{SELF_TEST.replace('x.cuda()', 'f()')}else:\n    x.cuda()\n"},
        {"lib/net.py": f"{SELF_TEST.replace('x.cuda()', 'f()')}x.cuda()\n"},
        {"lib/net.py": f"{MOVE}if __name__ == '__main__':\n    gather(1)\n"},
    ],
)
def test_a_script_is_no_self_test(project, files):
    assert level(project.write(WITH_A_SELF_TEST | files)) == "error"


KERNEL = '#include "checks.h"\n__global__ void add(float* x) { x[0] += 1; }\n'
LOAD = "from where import OPS\nfrom torch.utils.cpp_extension import load\nload('a', [OPS + '.cu'])"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "note"),
        ({"tools/report.py": "print('nvcc')\n"}, "note"),
        ({"other/CMakeLists.txt": "", "other/a.cpp": '#include "add.cu"\n'}, "note"),
        ({"CMakeLists.txt": ""}, "warning"),
        ({"ops/Makefile": ""}, "warning"),
        ({"README.md": "Compile the .cu files.\n"}, "warning"),
        ({"ops/__init__.py": "from torch.utils import cpp_extension\n"}, "warning"),
        ({"tools/build.sh": "nvcc ../ops/*/*\n"}, "warning"),
        ({"other/Makefile": "", "other/a.cpp": '#include "../ops/csrc/add.cu"\n'}, "warning"),
        ({"setup.py": ""}, "warning"),
        ({"ops/BUILD": "cuda_library(srcs = glob(['**/*.cu']))\n"}, "warning"),
        ({"ops/csrc/add.cu": f"// nvcc -shared add.cu\n{KERNEL}"}, "warning"),
        ({"where.py": "OPS = 'ops/csrc/add'\n", "tools/build.py": LOAD}, "warning"),
    ],
)
def test_a_kernel_that_nothing_compiles_is_a_note(project, files, expected):
    found = project.write({**APPLICATION, "ops/csrc/add.cu": KERNEL, **files}).findings(*INSPECT)
    assert [each["level"] for each in found if each["rule"] == "native.kernel"] == [expected]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, "note"),
        (
            {"a.py": "class A(B):\n    def train(self, mode):\n        super().train(mode)\n"},
            "note",
        ),
        ({"a.py": "loss.backward()\n"}, "error"),
        ({"a.py": "import torch\ntorch.autograd.grad(y, x)\n"}, "error"),
        ({"a.py": "from torch.optim import SGD\n"}, "error"),
        ({"a.py": "def main():\n    trainer.train()\n"}, "error"),
        ({"a.py": "trainer.fit(model)\n"}, "error"),
        ({"a.py": "agent.learn(100)\n"}, "error"),
        ({"a.py": "wrapper = dict(optimizer=dict(type='SGD'))\n"}, "error"),
        ({"a.py": "explain(x.new_ones(1, requires_grad=True))\n"}, "error"),
        ({"a.py": "x.new_ones(1, requires_grad=False)\n"}, "note"),
        ({"a.py": "nn.Parameter(x, requires_grad=True)\n"}, "note"),
        ({"README.md": "## Train\n"}, "error"),
        ({"run.sh": "mim train mmseg config.py\n"}, "error"),
        ({"pyproject.toml": "[project]\n"}, "error"),
    ],
)
def test_a_fault_of_the_backward_pass_is_a_note_where_nothing_trains(project, files, expected):
    card = 'name = "c"\nbase = "cuda"\n[[operator]]\nname = "gelu_backward"\nstatus = "missing"\n'
    helpers = "import torch\ndef kept(x):\n    return torch.nn.functional.gelu(x)\n"
    project.write({**APPLICATION, "helpers.py": helpers, "card.toml": card, **files})
    found = project.findings("check", "helpers.py", "--card", "card.toml")
    assert [each["level"] for each in found] == [expected]


def test_a_list_of_requirements_starts_no_search(project, monkeypatch):
    read = []
    monkeypatch.setattr("obelisk_lint.semantic.unused.references_in_python", read.append)
    project.write({**APPLICATION, "requirements.txt": "flash-attn\n"})
    assert project.findings("inspect", "requirements.txt", "--target", "npu")
    assert read == []
