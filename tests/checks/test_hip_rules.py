"""The rules for extensions on ROCm. The cases in fixtures/ports/hip.toml show their ports."""

import pytest

from obelisk_lint.backends.toolkits.hipcc import hipify_table, nvcc_only

BUILD = """
from torch.utils.cpp_extension import CUDA_HOME, CUDAExtension
if CUDA_HOME is not None:
    CUDAExtension("a", ["a.cu"], extra_compile_args={"nvcc": [
        "-O3",
        "--use_fast_math",
        "-lineinfo",
    ]})
assert CUDA_HOME
"""
KERNEL = """
#include <cub/warp/warp_scan.cuh>
#include <cub/block/block_scan.cuh>
template <class T> __global__ void run(nv_bfloat16* x, nv_bfloat16* y) {
  T::Item first;
  using Second = T::Item;
  T::Writer(x).put();
}
"""
RULES = {"nvcc-flag", "cuda-home", "not-hipified", "typename", "nvcc-only-code"}


def found(project, target):
    findings = project.findings("inspect", ".", "--target", target)
    rules = (
        (f["path"], f["line"], f["rule"].removeprefix("native."), f["level"]) for f in findings
    )
    return sorted(each for each in rules if each[2] in RULES)


def test_what_breaks_the_build_is_an_error_where_it_does(project):
    project.write({"setup.py": BUILD, "a.cu": KERNEL})
    assert found(project, "rocm") == [
        ("a.cu", 1, "not-hipified", "error"),
        ("a.cu", 3, "not-hipified", "warning"),
        ("a.cu", 4, "typename", "error"),
        ("a.cu", 5, "typename", "note"),
        ("setup.py", 2, "cuda-home", "warning"),
        ("setup.py", 5, "nvcc-flag", "error"),
        ("setup.py", 6, "nvcc-flag", "note"),
        ("setup.py", 8, "cuda-home", "error"),
    ]
    assert found(project, "cuda") == []
    assert found(project, "musa") == [
        ("a.cu", 4, "typename", "error"),
        ("a.cu", 5, "typename", "note"),
    ]


@pytest.mark.parametrize(
    ("code", "is_lacking"),
    [
        ("return cudaErrorApiFailureBase;", True),  # which hipify does convert
        ("return __ldcs(p);", True),  # HIP has it only for half
        ("return __dp4a(*p, *p, 0);", True),
        ("return __ldg(p);", False),
        ("return cudaErrorInvalidValue;", False),
    ],
)
def test_a_name_that_hip_lacks_is_reported(project, code, is_lacking):
    project.write({"a.cu": f"__device__ int f(int* p) {{ {code} }}"})
    assert found(project, "rocm") == [("a.cu", 1, "not-hipified", "warning")] * is_lacking


@pytest.mark.parametrize(
    ("text", "following", "expected"),
    [
        ("-O3", None, None),
        ("-Werror", "-Wall", None),
        ("-traditional", None, None),
        ("-Werror", "reorder", (True, True, ())),
        ("-t**", None, (False, True, ())),
        ("-gencode arch=compute_80,code=sm_80", "-O3", (False, True, ())),
        ("-diag-suppress=177", None, (False, False, ())),
        ("-diag-suppress", "177", (True, True, ())),
        ("-rdc=true", None, (False, True, ("-fgpu-rdc",))),
        ("-rdc=false", None, (False, True, ())),
        ("-Xcompiler", "-fPIC", (True, False, ("-fPIC",))),
        ("-Xcompiler", "-fPIC,-Wall", (True, True, ("-fPIC", "-Wall"))),
        ("-Xcompiler=/wd4819", None, (False, True, ())),
        ("--compiler-options", "**", (True, True, None)),
    ],
)
def test_a_flag_is_read_with_its_value(text, following, expected):
    flag = nvcc_only(text, following)
    assert (flag and flag[1:]) == expected


def test_the_table_has_nothing_that_pytorchs_hipify_ports():
    hipify = pytest.importorskip("torch.utils.hipify.hipify_python")
    if not pytest.importorskip("torch").__version__.startswith("2.13."):
        pytest.skip("the table is for PyTorch 2.13")
    table = hipify_table()
    includes = (f"#include <{header}>\n" for header in table.headers)
    assert list(filter(hipify.RE_PYTORCH_PREPROCESSOR.search, includes)) == []
    converted = {name: hipify.PYTORCH_MAP.get(name) for name in table.names}
    assert converted["cudaErrorApiFailureBase"] == "hipErrorApiFailureBase"
    assert [name for name, own in table.names.items() if converted[name] == own.name] == []


def test_a_type_and_a_definition_may_be_in_another_file(project):
    kernel = b"\xef\xbb\xbf// caf\xc3\xa9\r\n\t#include <cub/warp/warp_scan.cuh>\r\n"
    kernel += b"template <class T> __device__ void f() { T::Writer(CUDART_INF_F); T::both(1); }"
    traits = """
        #define CUDART_INF_F 1e38f
        struct A { using Writer = int; using both = int; };
        struct B { static void both(int); };
    """
    project.write({"a.cuh": kernel, "traits.h": traits})
    project.report("migrate", ".", "--target", "rocm", "--apply")
    assert (project.root / "a.cuh").read_bytes() == (
        kernel.replace(
            b"#i", b"#ifdef USE_ROCM\r\n\t#include <hipcub/hipcub.hpp>\r\n\t#else\r\n\t#i"
        )
        .replace(b".cuh>", b".cuh>\r\n#endif")
        .replace(b"T::Writer", b"typename T::Writer")
    )


def test_a_macro_of_cub_becomes_hipcubs_with_or_without_arguments(project):
    kernel = "#include <cub/cub.cuh>\nint lanes[] = {CUB_WARP_THREADS(0), CUB_PTX_WARP_THREADS};\n"
    project.write({"a.cu": kernel})
    project.report("migrate", ".", "--target", "rocm", "--apply")
    lines = (project.root / "a.cu").read_text().splitlines()
    assert [line for line in lines if line.startswith("#define")] == [
        "#define CUB_PTX_WARP_THREADS HIPCUB_WARP_THREADS",
        "#define CUB_WARP_THREADS(...) HIPCUB_WARP_THREADS",
    ]
    assert found(project, "rocm") == []


@pytest.mark.parametrize(
    ("function", "is_reported"),
    [
        ("__device__ float put(float* x) { *x = 1; }", True),
        ("template <class T> static __device__ T* put(T* x) { x[0] = f(x[1]); }", True),
        ("struct A { __host__ __device__ A& operator+=(A b) { n += b.n; } };", True),
        ("__device__ float put(float* x) { if (x) return 1; }", False),
        ("__device__ void put(float* x) { *x = 1; }", False),
        ("__device__ auto put(float* x) { *x = 1; }", False),
        ("template <class T> __device__ T put(T* x) { *x = 1; }", False),
        ("__device__ Nothing put(float* x) { *x = 1; }", False),
        ("struct A { __device__ A(int n) : n(n) {} __device__ ~A() {} };", False),
        ("__device__ float put(float* x) { GIVE(x); }", False),
        ("#define give(x) return x\n__device__ float put(float* x) { give(*x); }", False),
        ("__device__ float put(float* x) { assert(false); }", False),
        ("__device__ float put(float* x) { while (true) {} }", False),
        ("#ifndef USE_ROCM\n__device__ float put(float* x) { *x = 1; }\n#endif", False),
    ],
)
def test_a_device_function_that_never_returns_its_value(project, function, is_reported):
    project.write({"a.cu": function})
    rules = [each["rule"] for each in project.findings("inspect", ".", "--target", "rocm")]
    assert ("native.missing-return" in rules) == is_reported
