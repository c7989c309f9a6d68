"""The Python that chooses an extension, loads it or registers its kernels."""

import textwrap
from pathlib import Path

import pytest

from tests.migrate.extensions.builders import IMPORTS, KERNEL, SOURCES, setup_py

BOUND = {
    "csrc/ops.cpp": 'void run(at::Tensor x);\nPYBIND11_MODULE(ops, m) { m.def("run", &run); }\n',
    "csrc/twice_cuda.cu": KERNEL + "void run(at::Tensor x) { twice<<<1, 8>>>(nullptr); }\n",
}
PTX = '__device__ void halt() { asm("trap;"); }\n'
PROGRAM = {
    "setup.py": """
        import os, torch
        from torch.utils.cpp_extension import CUDA_HOME, CUDAExtension
        if torch.cuda.is_available() or CUDA_HOME or os.getenv("FORCE_THE_BUILD"):
            CUDAExtension("ops_cuda", ["csrc/ops.cpp", "csrc/twice_cuda.cu"])
    """,
    "fused.py": """
        import torch
        import ops_cuda, other_cuda
        def near(x: torch.Tensor):
            return ops_cuda.run(x) if x.is_cuda else x * 2
        def foreign(x: torch.Tensor):
            return other_cuda.run(x) if x.is_cuda else x * 2
        def needed(x: torch.Tensor):
            assert x.is_cuda
            return ops_cuda.run(x)
        def kernel(x):
            return ops_cuda.run(x)
    """,
    "model.py": """
        import torch
        from fused import kernel
        def far(x: torch.Tensor):
            if x.is_cuda:
                return kernel(x)
            return x * 2
    """,
}


def ported_tests():
    lines = (
        line for name in ("fused.py", "model.py") for line in Path(name).read_text().split("def ")
    )
    return [line.partition("(")[0] for line in lines if "is_musa" in line]


def test_the_tests_before_a_ported_extension_are_ported(port, build):
    port(PROGRAM, sources=BOUND)
    assert ported_tests() == ["near", "needed", "far"]
    assert [each.name for each in build()] == ["ops_cuda"]


def test_the_plain_path_is_kept_until_a_person_has_finished_the_extension(port, build):
    kernel = "csrc/twice_cuda.cu"
    port(PROGRAM, sources=BOUND | {kernel: PTX + BOUND[kernel]})
    assert ported_tests() == ["needed"]
    assert build() == []

    port({}, sources={"csrc/twice_cuda.mu": BOUND[kernel]})
    assert ported_tests() == ["near", "needed", "far"]
    assert [each.name for each in build()] == ["ops_cuda"]


def test_a_kernel_that_may_be_wrong_is_built_and_not_used(port, build):
    kernel, warp = "csrc/twice_cuda.cu", "#define WARP_SIZE 32\n"
    port(PROGRAM, sources=BOUND | {kernel: warp + BOUND[kernel]})
    assert (ported_tests(), len(build())) == (["needed"], 1)


@pytest.mark.parametrize("extra", ["", PTX])
def test_the_test_before_a_loader_in_another_file(port, extra):
    files = {
        "plugins.py": """
            from torch.utils.cpp_extension import load
            cache = {}
            def plugin(name, sources):
                cache[name] = load(name, sources)
                return cache[name]
        """,
        "model.py": """
            import torch, plugins
            def start():
                global ops
                ops = plugins.plugin("ops", ["csrc/ops.cpp", "csrc/twice_cuda.cu"])
                return True
            def twice(x: torch.Tensor):
                return ops.run(x) if x.is_cuda and start() else x * 2
        """,
    }
    port(files, sources=BOUND | {"csrc/twice_cuda.cu": extra + BOUND["csrc/twice_cuda.cu"]})
    assert ("is_musa" in Path("model.py").read_text()) == (not extra)


def test_a_ported_package_is_not_said_to_need_cuda(port):
    setup = f'{IMPORTS}CUDAExtension("causal_conv1d_cuda", ["csrc/twice_cuda.cu"])\n'
    assert port({"setup.py": setup, "conv.py": "import causal_conv1d_cuda\n"}) == []


@pytest.mark.parametrize(("extra", "count"), [("", 2), (PTX, 0)])
def test_the_tests_around_an_inline_extension(port, extra, count):
    text = (
        "import torch\nfrom torch.utils.cpp_extension import load_inline\n"
        f'code = """{extra}{BOUND["csrc/twice_cuda.cu"]}"""\n'
        'if torch.cuda.is_available():\n    ops = load_inline("ops", "", code, functions=["run"])\n'
        "def twice(x: torch.Tensor):\n    return ops.run(x) if x.is_cuda else x * 2\n"
    )
    port({"jit.py": text}, sources={})
    ported = Path("jit.py").read_text()
    assert ported.count("is_musa") + ported.count("torch.musa.") == count


LOOKUPS = [
    "importlib.import_module(f'_ops_{kind}')",
    "importlib.util.find_spec('_ops_' + kind)",
    "importlib.machinery.PathFinder().find_spec(f'_ops_{kind}')",
    "torch.ops.load_library(f'_ops_{kind}.so')",
]


def test_the_cards_library_is_still_chosen_over_the_cpus(port):
    choice = "import importlib, torch\nkind = 'cuda' if torch.cuda.is_available() else 'cpu'"
    files = {f"loader_{n}.py": f"{choice}\n{each}\n" for n, each in enumerate(LOOKUPS)}
    port(setup_py("") | files)
    for name, text in files.items():
        assert Path(name).read_text() == text.replace("torch.cuda", "torch.musa")


REGISTRATIONS = """
    import torch
    library = torch.library.Library("my", "DEF")
    library.impl("a", torch.neg, "{key}")
    library.impl("a", torch.neg, dispatch_key="Autograd{key}")
    torch.library.impl("my::b", "{key}")(torch.neg)
    torch.library.register_kernel("my::c", "{device}")(torch.neg)
    print("CUDA")
"""


def test_a_kernel_that_python_registers_gets_the_targets_key(project, port):
    assert port({"ops.py": REGISTRATIONS.format(key="CUDA", device="cuda")}) == []
    expected = textwrap.dedent(REGISTRATIONS.format(key="PrivateUse1", device="musa"))
    assert (project.root / "ops.py").read_text().endswith(expected.split("torch\n", 1)[1])


def test_a_key_is_listed_where_the_kernels_are_not_ported(project):
    project.write({"ops.py": REGISTRATIONS.format(key="CUDA", device="cpu")})
    findings = project.findings("migrate", ".", "--target", "npu")
    assert [(each["line"], each["level"]) for each in findings] == [
        (line, "warning") for line in (3, 4, 5)
    ]


def test_a_key_stays_beside_one_for_the_target(project, port):
    script = REGISTRATIONS.format(key="CUDA", device="musa")
    port({"ops.py": script})
    assert '"AutogradCUDA"' in (project.root / "ops.py").read_text()


def test_a_flag_from_the_environment_sends_the_target_down_the_other_path(project):
    program = """
        import os, torch
        USE_KERNEL = os.environ.get("USE_KERNEL", "1") == "1"
        def twice(x):
            if not USE_KERNEL:
                return x * 2
            import _twice
            return _twice.twice(x)
    """
    setup = IMPORTS + 'CUDAExtension("_twice", ["csrc/twice_cuda.cu"])\n'
    project.write(SOURCES | {"setup.py": setup, "ops.py": program})
    project.report("migrate", ".", "--target", "mps", "--apply")
    assert "if not USE_KERNEL or torch.mps.is_available():" in (project.root / "ops.py").read_text()
