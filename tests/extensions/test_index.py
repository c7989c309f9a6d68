"""An extension is followed from its build to its kernels and to the Python that needs it."""

import pytest

SETUP = """
import glob, os
from setuptools import setup
from torch.utils.cpp_extension import CUDAExtension
here = os.path.dirname(os.path.abspath(__file__))
setup(ext_modules=[CUDAExtension("pkg._C", glob.glob(os.path.join(here, "csrc", "*.c*")))])
"""
NATIVE = {
    "csrc/bind.cpp": """
        #include <torch/extension.h>
        at::Tensor blur_on_card(at::Tensor x);
        int version() { return 1; }
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
          m.def("blur", &blur_on_card);
          m.def("version", &version);
        }
        """,
    "csrc/blur.cu": """
        #include "kernel.cuh"
        at::Tensor blur_on_card(at::Tensor x) {
          blur_kernel<<<1, 64>>>(x.data_ptr<float>());
          return x;
        }
        """,
    "csrc/kernel.cuh": """
        __global__ void blur_kernel(float* x) {
          __shared__ float tile[64];
          asm volatile("bar.sync 0;");
        }
        """,
}
TRIED = """
import torch
try:
    from pkg import _C
except ImportError:
    _C = None
"""


@pytest.fixture
def with_python(project):
    def write(text, **others):
        files = {"setup.py": SETUP, "pkg/__init__.py": "", "pkg/ops.py": text, **NATIVE}
        return project.write(files | {f"pkg/{name}.py": each for name, each in others.items()})

    return write


def levels(project, rule, *paths, target="npu"):
    found = project.findings("inspect", *(paths or ["."]), "--target", target)
    return [(each["line"], each["level"]) for each in found if each["rule"] == rule]


def test_a_kernel_is_listed_with_its_size_what_it_uses_and_who_calls_it(with_python):
    project = with_python("from . import _C\ndef soften(x):\n    return _C.blur(x)\n")
    (kernel,) = project.findings("inspect", ".", "--target", "npu", "--select", "native.kernel")
    assert (kernel["path"], kernel["line"], kernel["level"]) == ("csrc/kernel.cuh", 1, "error")
    for words in ("`blur_kernel` has 4 lines", "PTX", "shared memory", "`soften`", "`pkg._C`"):
        assert words in kernel["message"]
    assert [(each["path"], each["line"]) for each in kernel["related"]] == [("pkg/ops.py", 3)]


@pytest.mark.parametrize(
    ("body", "level"),
    [
        ("return _C.blur(x)", "error"),
        ("return _C.blur(x) if x.is_cuda else x * 2", "note"),
        ("return _C.blur(x) if _C is not None else x * 2", "note"),
        ("return x * 2 if _C is None else _C.blur(x)", "note"),
        ("return _C.blur(x) if fast else x * 2", "warning"),
        ("return _C.blur(x) if x.dim() == 2 else x * 2", "error"),
        ("return _C.blur(x) if fast else _C.blur(x) * 2", "error"),
        ("return _C.blur(x + x) if fast else x * 2", "error"),
        ("return x * 2 if x.device.type == 'cpu' else _C.blur(x)", "error"),
        ("assert _C is not None; return _C.blur(x)", "error"),
    ],
)
def test_a_kernel_is_as_severe_as_the_code_that_needs_it(with_python, body, level):
    project = with_python(f"{TRIED}def soften(x, fast=True):\n    {body}\n")
    assert levels(project, "native.kernel") == [(1, level)]
    the_import = levels(project, "native.extension-use")[0]
    assert the_import == (3, "error" if level == "error" else "note")


FUNCTION = f"""{TRIED}
class Blur(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return _C.blur(x)

    @staticmethod
    def backward(ctx, grad):
        return _C.blur(grad)
"""
GUARDED = "from pkg.ops import Blur\ndef f(x):\n    return Blur.apply(x) if x.is_cuda else x * 2\n"


def test_a_guard_in_another_file_counts_whichever_files_are_named(with_python):
    project = with_python(FUNCTION, model=GUARDED)
    for paths in (["."], ["csrc/kernel.cuh"]):
        assert levels(project, "native.kernel", *paths) == [(1, "note")]
        assert levels(project, "native.inline-ptx", *paths) == [(3, "note")]
    # Once ported, the test for CUDA passes on MUSA.
    assert levels(project, "native.inline-ptx", target="musa") == [(3, "error")]


def test_an_edit_of_a_caller_changes_the_kernels_level(with_python):
    project = with_python(FUNCTION, model=GUARDED)
    assert levels(project, "native.kernel") == [(1, "note")]
    project.write(
        {"pkg/model.py": "from pkg.ops import Blur\ndef f(x):\n    return Blur.apply(x)\n"}
    )
    assert levels(project, "native.kernel") == [(1, "error")]


@pytest.mark.parametrize("target", ["mps", "musa"])
def test_the_import_of_an_extension_stands_for_its_calls(with_python, target):
    project = with_python("from pkg import _C\ndef f(x):\n    return _C.blur(x)\n")
    assert levels(project, "native.extension-use", target=target) == [(1, "error"), (3, "note")]


@pytest.mark.parametrize("head", ["", "if os.getenv('JIT'):\n    "])
def test_an_extension_that_a_file_builds_is_one_error(with_python, head):
    load = "ext = load('blur', sources=['csrc/blur.cu', 'csrc/bind.cpp'])"
    imports = "import os\nfrom torch.utils.cpp_extension import load\n"
    project = with_python(f"{imports}{head}{load}\ndef f(x):\n    return ext.blur(x)\n")
    found = project.findings("inspect", ".", "--target", "mps")
    own = [(f["rule"], f["level"]) for f in found if f["path"] == "pkg/ops.py"]
    assert own == [("native.cuda-extension", "error"), ("native.extension-use", "note")]


def test_a_binding_that_reaches_no_kernel_is_not_at_fault(with_python):
    project = with_python(f"{TRIED}def version():\n    return _C.version()\n")
    assert levels(project, "native.extension-use") == [(3, "note")]


def test_what_load_returns_is_followed_into_other_files(project):
    loader = """
        from pathlib import Path
        from torch.utils.cpp_extension import load
        folder = Path(__file__).parent / "csrc"
        backend = load("blur", [str(folder / name) for name in ("bind.cpp", "blur.cu")])
        """
    user = "from loader import backend as b\ndef f(x):\n    return b.blur(x)\n"
    project.write({**NATIVE, "loader.py": loader, "user.py": user})
    assert levels(project, "native.extension-use") == [(3, "error")]
    assert levels(project, "native.cuda-extension") == [(4, "error")]
    assert levels(project, "native.extension-use", target="rocm") == []


def test_cmake_builds_are_followed(project):
    cmake = """
        project(blur LANGUAGES CXX CUDA)
        file(GLOB_RECURSE SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/*.cu)  # the kernels
        list(APPEND SOURCES "csrc/bind.cpp")
        pybind11_add_module(${PROJECT_NAME} ${SOURCES})
        """
    project.write({**NATIVE, "CMakeLists.txt": cmake, "a.py": "import blur\nblur.blur(1)\n"})
    assert levels(project, "native.cuda-extension") == [(4, "error")]
    assert levels(project, "native.kernel") == [(1, "error")]


def test_a_build_that_is_skipped_is_an_error_if_the_program_needs_it(with_python):
    skipping = SETUP.replace("setup(ext", "import torch\nif torch.cuda.is_available(): setup(ext")
    for body, level in (("_C.blur(x)", "error"), ("_C.blur(x) if _C else x * 2", "warning")):
        project = with_python(f"{TRIED}def f(x):\n    return {body}\n")
        project.write({"setup.py": skipping})
        assert levels(project, "native.cuda-extension") == [(6, level)]


@pytest.mark.parametrize(
    ("test", "routed"),
    [
        ("_C.blur(x) if fast else x * 2", "fast and not torch.mps.is_available() else"),
        ("x * 2 if not fast else _C.blur(x)", "not fast or torch.mps.is_available() else"),
        ("_C.blur(x) if fast or FORCE else x * 2", "(fast or FORCE) and not torch.mps"),
    ],
)
def test_migrate_takes_the_path_that_a_flag_offers(with_python, test, routed):
    project = with_python(f"{TRIED}FORCE = False\ndef f(x, fast=True):\n    return {test}\n")
    project.run("migrate", ".", "--target", "mps", "--apply")
    ported = (project.root / "pkg/ops.py").read_text()
    assert routed in ported
    assert levels(project, "native.kernel", target="mps") == [(1, "note")]
    assert project.report("migrate", ".", "--target", "mps")["port"]["changes"] == []


def test_a_flag_is_left_where_the_import_would_fail_anyway(with_python):
    text = "import torch\nfrom . import _C\ndef f(x, on):\n    return _C.blur(x) if on else x * 2\n"
    assert with_python(text).report("migrate", ".", "--target", "mps")["port"]["changes"] == []


def test_a_test_in_another_file_that_shields_the_kernels_is_not_ported(with_python):
    project = with_python(FUNCTION, model=GUARDED)
    assert project.report("migrate", ".", "--target", "npu")["port"]["changes"] == []
