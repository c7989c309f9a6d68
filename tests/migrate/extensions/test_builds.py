"""The port of setup.py, `load` and CMake to MUSA."""

from pathlib import Path

import pytest

from tests.migrate.extensions.builders import IMPORTS, SOURCES, VENDOR, reasons, setup_py

IMPORT_STYLES = [
    ("from torch.utils.cpp_extension import BuildExtension, CUDAExtension, CppExtension", ""),
    (
        "from torch.utils.cpp_extension import (\n CUDAExtension,\n CppExtension, BuildExtension)",
        "",
    ),
    ("from torch.utils.cpp_extension import *", ""),
    ("from torch.utils import cpp_extension", "cpp_extension."),
    ("import torch.utils.cpp_extension as tools", "tools."),
    ("import os, torch.utils.cpp_extension", "torch.utils.cpp_extension."),
]


def test_every_style_of_import(port, build):
    files = {
        f"setup_{n}.py": f"from setuptools import setup\n{imports}\n"
        f'{prefix}CppExtension("host", ["csrc/ops.cpp"])\n'
        f'{prefix}CUDAExtension("ops", ["csrc/ops.cpp", "csrc/twice_cuda.cu"])\n'
        f'setup(cmdclass={{"build_ext": {prefix}BuildExtension}})\n'
        for n, (imports, prefix) in enumerate(IMPORT_STYLES)
    }
    assert port(files) == []
    for host, ops, setup in map(build, files):
        assert (host.tool, ops.tool) == ("CppExtension", "MUSAExtension")
        assert ops.sources == ["csrc/ops.cpp", "csrc/twice_cuda.mu"]
        assert setup.cmdclass == {"build_ext": "the vendor's"}


def test_a_name_that_is_bound_again_or_lent_keeps_its_spelling(port, build):
    files = {
        "lender.py": "from torch.utils.cpp_extension import CUDAExtension\n",
        "setup.py": """
            from lender import CUDAExtension
            try:
                from torch.utils.cpp_extension import CUDA_HOME
            except ImportError:
                CUDA_HOME = None
            if CUDA_HOME:
                CUDAExtension("ops", ["csrc/twice_cuda.cu"], extra_compile_args={"nvcc": ["-O2"]})
        """,
    }
    assert port(files) == []
    assert build()[0].extra_compile_args["mcc"][0] == "-O2"


def test_a_library_is_built_under_the_name_that_python_looks_up(port, build):
    lookup = 'import importlib.util\nspec = importlib.util.find_spec(f"pkg._{__name__}_cuda")\n'
    setup = """
        import itertools, os, torch
        from torch.utils.cpp_extension import CUDA_HOME, CppExtension, CUDAExtension
        kinds = ["cpu"]
        if torch.cuda.is_available() and CUDA_HOME is not None:
            kinds = ["cpu", "cuda"]
        if os.getenv("FORCE_CUDA") == "1":
            kinds = ["cuda"]
        for name, kind in itertools.product(["twice"], kinds):
            macros, sources = [], ["csrc/ops.cpp"]
            if kind == "cuda":
                macros += [("WITH_CUDA", None)]
                sources += [os.path.join("csrc", f"{name}_cuda.cu")]
            make = CppExtension if kind == "cpu" else CUDAExtension
            make(f"pkg._{name}_{kind}", sources, define_macros=macros)
    """
    port({"setup.py": setup, "pkg/__init__.py": lookup})
    host, card = build()
    assert (host.tool, host.name) == ("CppExtension", "pkg._twice_cpu")
    assert (card.tool, card.name) == ("MUSAExtension", "pkg._twice_cuda")
    assert (card.define_macros, card.sources[1]) == ([("WITH_CUDA", None)], "csrc/twice_cuda.mu")
    assert Path("pkg/__init__.py").read_text() == lookup
    assert "FORCE_CUDA" in Path("setup.py").read_text()


FLAGS = [
    ("", '{"nvcc": ["-O3", "--expt-relaxed-constexpr"]}', ["-O3"]),
    ("", 'dict(cxx=[], nvcc=["-gencode", "arch=compute_80,code=sm_80", "-g"])', ["-g"]),
    ("", '{"nvcc": ["-O3", *["-g"], "-lineinfo"]}', ["-O3", "-g"]),
    ("", '{"nvcc": list(("-O3", "--ptxas-options=-v"))}', ["-O3"]),
    ("", '{"nvcc": ["-Xcompiler", "-fPIC", "--threads", str(4)]}', ["-fPIC"]),
    ("", '{"nvcc": "-O3 -arch=sm_80 -g".split()}', ["-O3", "-g"]),
    (
        "",
        '{"nvcc": ["-g"] + [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (7, 8)]}',
        ["-g"],
    ),
    ("", '{"nvcc": ["-arch=sm_" + str(80), "-arch=sm_%d" % 80, "-g"]}', ["-g"]),
    ('t = {"cxx": []}\nt["nvcc"] = []\nt["nvcc"].append("-g")\n', "t", ["-g"]),
    ('def t():\n    return {"nvcc": ["-g", "-Xfatbin", "-compress-all"]}\n', "t()", ["-g"]),
    (
        """
            f = ["-g"]
            for n in (70, 80):
                f.append("-gencode")
                # the card's own code
                f.append(f"arch=compute_{n},code=sm_{n}")
            if f:
                f += ["--expt-extended-lambda"]
                f.append("-O1")
            """,
        '{"nvcc": f}',
        ["-g", "-O1"],
    ),
    ('f = ["-g"]\nf.append("-ccbin={}".format("gcc"))\n', '{"nvcc": f}', ["-g"]),
    ("", '["-O2"]', ["-O2"]),
    ('f = ["-O2"]\n', "f", ["-O2"]),
    ('f = ["-O2"]\n', '{"cxx": f, "nvcc": f}', ["-O2"]),
]


def test_mcc_gets_the_flags_that_clang_takes(port, build):
    files = {
        f"setup_{n}.py": setup_py(f"extra_compile_args={given}", before)["setup.py"]
        for n, (before, given, _) in enumerate(FLAGS)
    }
    assert port(files) == []
    for name, (_, given, flags) in zip(files, FLAGS, strict=True):
        table = build(name)[0].extra_compile_args
        assert table.pop("mcc") == [*flags, "--offload-arch=mp_22"], given
        assert table in ({}, {"cxx": []}, {"cxx": flags}), given


def test_a_flag_that_the_code_may_need_is_listed(port, build):
    listed = port(setup_py('extra_compile_args={"nvcc": ["-rdc=true", "--fmad=false"]}'))
    assert reasons(listed) == [(3, "Only nvcc takes this flag")]
    assert build()[0].extra_compile_args["mcc"][:2] == ["-rdc=true", "-ffp-contract=off"]


def test_libraries_and_the_toolkits_folders(port, build):
    before = """
        from torch.utils.cpp_extension import include_paths
        home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
        os.environ.get("TORCH_CUDA_ARCH_LIST")
    """
    arguments = (
        'libraries=["cublas", "curl", "nvrtc"], extra_link_args=["-lcuda"], '
        'include_dirs=[home, *include_paths("cuda")]'
    )
    assert reasons(port(setup_py(arguments, before))) == [
        (6, "It names NVIDIA's architectures"),
        (7, "No library of MUSA is known to replace this one."),
    ]
    [ops] = build()
    assert (ops.libraries, ops.extra_link_args) == (["mublas", "curl", "nvrtc"], ["-lmusa"])
    assert ops.include_dirs == ["/usr/local/musa", "musa/include"]


PATTERNS = [
    'glob.glob("csrc/*.cu")',
    '["csrc/" + name + ".cu" for name in ["twice_cuda"]]',
    '["csrc/%s_cuda.cu" % "twice"]',
    '[p for p in glob.glob("csrc/*") if p.endswith((".cu", ".cuh"))]',
    '[p for p in glob.glob("csrc/*") if p.split(".")[-1] in ("cc", "cu")]',
    r'[p for p in glob.glob("csrc/*") if __import__("re").search(r"\.(cc|cu)$", p)]',
]


def test_patterns_follow_the_renamed_sources(port, build):
    files = {
        f"setup_{n}.py": f'{IMPORTS}CUDAExtension("ops", {e})\n' for n, e in enumerate(PATTERNS)
    }
    assert port(files) == []
    assert [build(name)[0].sources for name in files] == [["csrc/twice_cuda.mu"]] * len(files)


def test_lists_of_files_follow_too_and_other_strings_stay(port):
    files = {
        "MANIFEST.in": "# all *.cu\nrecursive-include csrc *.cpp *.cu\ninclude other/gone.cu\n",
        "pyproject.toml": '[tool.setuptools.package-data]\nops = ["csrc/*.cu"]\n',
        "other.py": 'ENDS = [".cu", ".fr"]\nprint("edit twice_cuda.cu")\nopen("twice_cuda.cu")\n',
    }
    port(files | setup_py(""))
    assert {name: Path(name).read_text() for name in files} == {
        "MANIFEST.in": files["MANIFEST.in"].replace("*.cpp *.cu", "*.cpp *.mu"),
        "pyproject.toml": files["pyproject.toml"].replace(".cu", ".mu"),
        "other.py": files["other.py"].replace('("twice_cuda.cu', '("twice_cuda.mu'),
    }


def test_a_source_that_is_not_there_is_listed(port):
    text = f'{IMPORTS}CUDAExtension("ops", ["csrc/twice_cuda.cu", "vendored/fast.cu"])\n'
    assert reasons(port({"setup.py": text})) == [
        (3, "`fast.cu` is not among the files that are ported")
    ]


def test_the_code_that_runs_nvcc_does_not_get_the_vendors_folder(port, build):
    before = """
        import subprocess
        from torch.utils.cpp_extension import CUDA_HOME
        def version(folder):
            return subprocess.check_output([folder + "/bin/nvcc", "-V"])
        if CUDA_HOME is not None:
            print(version(CUDA_HOME))
    """
    listed = reasons(port(setup_py("include_dirs=[CUDA_HOME]", before)))
    assert (9, "This code looks for nvcc or runs it") in listed
    assert build()[0].include_dirs == ["/usr/local/musa"]


LOAD = """
    from torch.utils.cpp_extension import load
    load("ops", ["csrc/twice_cuda.cu"], extra_cuda_cflags=["-O2", "-lineinfo"], with_cuda=True)
"""


def test_load(port, build):
    assert port({"jit.py": LOAD}) == []
    assert vars(build("jit.py")[0]) == {
        "tool": "load",
        "name": "ops",
        "sources": ["csrc/twice_cuda.mu"],
        "flags": ["-O2"],
    }


def test_a_release_without_load_gets_a_listed_place(port):
    listed = port({"jit.py": LOAD}, "--card", "musa-2.5.0")
    assert reasons(listed) == [
        (2, "The plug-in for MUSA has this function only from its release 2.7.0.")
    ]
    assert "torch_musa" not in Path("jit.py").read_text()


def test_keywords_are_followed_through_the_projects_own_function(port, build):
    files = {
        "plugins.py": """
            import torch.utils.cpp_extension
            def plugin(name, sources, **options):
                return torch.utils.cpp_extension.load(name, sources, **options)
        """,
        "jit.py": """
            import plugins
            plugins.plugin("ops", ["csrc/twice_cuda.cu"], extra_cuda_cflags=["-g", "-lineinfo"])
        """,
    }
    assert port(files) == []
    assert build("jit.py")[0].flags == ["-g"]


@pytest.mark.parametrize("literal", ['r"""{}"""', "{!r}"])
def test_load_inline_and_the_code_in_its_strings(port, build, literal):
    code = "#include <cuda_runtime.h>\ncudaError_t wait() {\nreturn cudaDeviceSynchronize(); }"
    text = (
        f"from torch.utils.cpp_extension import load_inline\ncuda_code = {literal.format(code)}\n"
        'load_inline("ops", "", cuda_sources=cuda_code, functions=["wait"])\n'
    )
    assert port({"jit.py": text}, sources={}) == []
    assert build("jit.py")[0].code == code.replace("cuda", "musa")


def test_inline_code_is_followed_within_its_file_and_listed_beyond_it(port, build):
    text = """
        from textwrap import dedent
        from torch.utils.cpp_extension import load_inline
        def make(code):
            load_inline("ops", "", cuda_sources=[code], functions=[])
        def tail():
            return dedent("cudaError_t {}();").format("b")
        code = "cudaStream_t a;"
        code += tail()
        make(code)
    """
    elsewhere = """
        from torch.utils.cpp_extension import load_inline
        from kernels import CODE
        load_inline("other", "", CODE)
    """
    listed = port({"jit.py": text, "other.py": elsewhere}, sources={})
    assert build("jit.py")[0].code == ["musaStream_t a;musaError_t b();"]
    assert reasons(listed) == [(3, "The C++ that it compiles is not written in this file")]


FOR_THE_HOST = [
    'from torch.utils.cpp_extension import load\nload("host", ["csrc/ops.cpp"])\n',
    "from torch.utils.cpp_extension import BuildExtension, CppExtension\n"
    'CppExtension("host", ["csrc/ops.cpp"], extra_compile_args=["-O2"])\n',
    'import torch\nTOOLS = {"nvcc": "/usr/bin/nvcc", "cxx": "/usr/bin/g++"}\n',
]


def test_what_builds_nothing_for_the_card_stays(port):
    files = {f"setup_{n}.py": text for n, text in enumerate(FOR_THE_HOST)}
    port(files)
    assert {name: Path(name).read_text() for name in files} == files


@pytest.mark.parametrize(
    "other",
    [
        'import torch\ntorch.ones(1).to("cuda" if torch.cuda.is_available() else "mps")\n',
        f"{IMPORTS}from {VENDOR} import MUSAExtension\n"
        'make = MUSAExtension if os.getenv("X") else CUDAExtension\nmake("a", [])\n',
    ],
)
def test_a_project_that_keeps_cuda_keeps_its_build(port, other):
    files = setup_py("")
    listed = port(files | {"other.py": other})
    assert Path("setup.py").read_text() == files["setup.py"]
    assert (3, "The project keeps CUDA beside MUSA") in reasons(listed)


def test_a_mere_test_for_another_backend_does_not_keep_the_kernels_from_the_card(port, build):
    timing = """
        import torch
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        elif torch.backends.mps.is_available():
            torch.mps.synchronize()
    """
    kinds = """
        import torch
        has_card = False
        if torch.cuda.is_available():
            has_card = True
        kinds = ["cpu", "cuda"] if has_card else ["cpu"]
    """
    port(setup_py("", kinds) | {"timing.py": timing})
    assert build()[0].tool == "MUSAExtension"


def test_a_build_is_not_ported_without_its_sources(project):
    project.write(SOURCES | setup_py(""))
    report = project.report("migrate", "setup.py", "--target", "musa")
    assert report["port"]["changes"] == []
    assert "sources are not among" in report["findings"][0]["left_because"]


def test_cmake(port):
    text = """
        project(ops VERSION 1.0 LANGUAGES CXX CUDA)
        option(WITH_CUDA "Build *.cu" ON)
        find_package(CUDAToolkit REQUIRED)
        set(CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS} -O2 --expt-relaxed-constexpr")
        set(CMAKE_CUDA_ARCHITECTURES 80)
        file(GLOB KERNELS ${PROJECT_SOURCE_DIR}/csrc/*.cu)
        add_library(ops SHARED csrc/ops.cpp ${KERNELS})
        target_link_libraries(ops CUDA::cublas CUDA::nvrtc cudart)
        add_executable(demo csrc/twice_cuda.cu)
    """
    assert [each["line"] for each in port({"CMakeLists.txt": text})] == [8, 11, 12]
    path = 'list(APPEND CMAKE_MODULE_PATH "$ENV{MUSA_HOME}/cmake" "/usr/local/musa/cmake")'
    assert Path("CMakeLists.txt").read_text().splitlines() == [
        "project(ops VERSION 1.0 LANGUAGES CXX)",
        path,
        "find_package(MUSA REQUIRED)",
        'option(WITH_CUDA "Build *.cu" ON)',
        path,
        "find_package(MUSAToolkit REQUIRED)",
        'set(MUSA_MCC_FLAGS "${MUSA_MCC_FLAGS} -O2")',
        "set(CMAKE_CUDA_ARCHITECTURES 80)",
        "file(GLOB KERNELS ${PROJECT_SOURCE_DIR}/csrc/*.mu)",
        "musa_add_library(ops SHARED csrc/ops.cpp ${KERNELS})",
        "target_link_libraries(ops MUSA::mublas CUDA::nvrtc musart)",
        "add_executable(demo csrc/twice_cuda.mu)",
    ]


def test_a_target_that_also_builds_without_the_toolkit_is_listed(port):
    text = """
        if(WITH_CUDA)
          enable_language(CUDA)
          set(KERNELS csrc/twice_cuda.cu)
        endif()
        add_library(ops csrc/ops.cpp ${KERNELS})
    """
    assert reasons(port({"CMakeLists.txt": text})) == [(6, "CMake has no language for MUSA")]
    assert "  find_package(MUSA REQUIRED)\n" in Path("CMakeLists.txt").read_text()


def test_other_bytes_stay(port):
    text = (
        "# coding: latin-1\r\n# \xe9\r\nif 1:\r\n"
        "\tfrom torch.utils.cpp_extension import CppExtension, CUDAExtension  # both\r\n"
        "CUDAExtension('a', ['csrc/twice_cuda.cu'], extra_compile_args={'nvcc': [\r\n"
        "\t'-O2',  # quick\r\n\t'-lineinfo',\r\n]})"
    )
    port({"setup.py": text.encode("latin-1")})
    assert Path("setup.py").read_bytes().decode("latin-1") == (
        "# coding: latin-1\r\n# \xe9\r\nif 1:\r\n"
        "\tfrom torch.utils.cpp_extension import CppExtension  # both\r\n"
        f"\tfrom {VENDOR} import MUSAExtension\r\n"
        "MUSAExtension('a', ['csrc/twice_cuda.mu'], extra_compile_args={'mcc': [\r\n"
        "\t'-O2',  # quick\r\n]})"
    )


def test_a_suffix_that_is_put_after_a_dot_follows_its_file(project, port):
    script = """
        from torch.utils.cpp_extension import load
        PARTS = (("ops", "cpp"), ("twice_cuda", "cu"))
        wheel = "cu" + "12"
        load("twice", [f"csrc/{name}.{suffix}" for name, suffix in PARTS])
    """
    assert port({"jit.py": script}) == []
    ported = (project.root / "jit.py").read_text()
    assert '("twice_cuda", "mu")' in ported
    assert 'wheel = "cu" + "12"' in ported
