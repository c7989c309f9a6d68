"""A line that ends in `// rule` (`# rule` in Python) gets that warning or error; no other does."""

import re

import pytest

WARPS = """
    #define WARP_SIZE 32 // warp-size
    constexpr int kWarpSize = 32; // warp-size
    static const unsigned THREADS_PER_WARP{32u}; // warp-size
    enum { LANES = 1 << 5, NUM_WARPS = 4 }; // warp-size
    #define WARP_SHIFT 5 // warp-size
    constexpr int MAX_WARPS = 32;
    constexpr int W = 32; // warp-size
    __global__ void sum(float* out, unsigned* bits, int n) {
      __shared__ float partial[32];
      int t = threadIdx.x, i = blockIdx.x * blockDim.x + threadIdx.x;
      int lane = threadIdx.x & 0x1f; // warp-size
      int wid = i >> 5; // warp-size
      int count = (blockDim.x + 31) / 32; // warp-size
      int place = t % W; // warp-size
      int named = t % WARP_SIZE;
      bits[i / 32] = n % 32;
      for (int d = 16; d > 0; d >>= 1) // warp-size
        v += __shfl_down(v, d);
      for (int d = 1; d < 32; d *= 2) { // warp-size
        v += __shfl_up(v, d);
      }
      for (int d = 16; d > 0; d >>= 1) partial[d] = 0;
      for (int d = warpSize / 2; d; d /= 2) v += __shfl_xor(v, d);
      v += __shfl_xor(v, 16); // warp-size
      v += __shfl_xor(v, 8);
      v = __shfl(v, 31); // warp-size
      if (lane == 31) out[0] = v; // warp-size
    }
"""
GROUPS = """
    __global__ void transpose(float* tile) {
      tile[threadIdx.x % 32] = threadIdx.x / 32;
      for (int d = 16; d; d /= 2) v += __shfl_xor(v, d, 32);
    }
"""
MASKS = """
    #define EVERYONE 0xFFFFFFFFu // lane-mask
    constexpr unsigned FULL_MASK = ~0u; // lane-mask
    constexpr unsigned LOW_BITS = 0xffffffff;
    __device__ int vote(int p, int lane) {
      __shfl_sync(EVERYONE, p, 0);
      __any_sync(0xffff'ffff, p); // lane-mask
      __syncwarp(uint32_t(-1)); // lane-mask
      __shfl_down_sync(0xffffffff, p, 16); // lane-mask
      __all_sync(0xffffffffffffffffull, p);
      __syncwarp();
      const unsigned votes = __ballot(p); // lane-mask
      unsigned long long wide = __ballot(p);
      auto active = __activemask();
      int before = wide & ((1u << lane) - 1); // lane-mask
      return __popc(__ballot(p)); // lane-mask
    }
"""
ASSEMBLY = r"""
    __device__ void f() {
      asm("mov.u32 %0, %%laneid;" : "=r"(x)); // inline-ptx
      __asm__ __volatile__("bar.sync 0;"); // inline-ptx
      if (0) asm volatile("cp.async.commit_group;\n" ::); // inline-ptx
      asm volatile( // inline-ptx
          "{\n\t"
          "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0};\n}");
      asm(R"(lop3.b32 %0, %1;)"); // inline-ptx
      asm volatile("" ::: "memory");
      asm volatile("rdtsc" : "=a"(low));
      asm("vadd.f32 q0, q1, q2");
      asm("v_add_f32 %0, %1, %2" : "=v"(x));
    }
"""
THRESHOLDS = """
    #if defined(CUDART_VERSION) && (CUDART_VERSION < 11000) // version-threshold
    #elif 12000 <= CUDA_VERSION // version-threshold
    #endif
    #if __CUDACC_VER_MAJOR__ >= 12 // version-threshold
    #endif
    #if CUDA_VERSION / 1000 > 11 // version-threshold
    #endif
    #if TORCH_HIP_VERSION >= 12040 // version-threshold
    #endif
    #if TORCH_HIP_VERSION >= 600 || MY_VERSION > 3
    #endif
    #if defined(__CUDA_ARCH__) && __CUDA_ARCH__ > 0
    #endif
    #if !defined(USE_ROCM) && CUDA_VERSION >= 11000
    #endif
    #if CUDA_VERSION >= 11000
    #elif defined(__HIP_PLATFORM_AMD__)
    #endif
    bool recent = CUDA_VERSION >= 12000; // version-threshold
    int version = CUDA_VERSION;
    cudaDeviceProp* card = properties();
    bool ampere = card->major >= 8; // version-threshold
    int level = card->major * 10 + card->minor; // version-threshold
    printf("%d", card->major);
    bool is_musas_own = card->major == 2;
"""
TEXT = r"""
    // #define WARP_SIZE 32 \
       int lane = threadIdx.x % 32;
    /* asm("mov.u32 %0, 1;");
       #if CUDA_VERSION > 1 */
    const char* a = "__any_sync(0xffffffff, \" int lane = threadIdx.x % 32;";
    const char* b = R"x(
      )" int lane = threadIdx.x % 32;
    )x";
    #error don't use CUDA_VERSION < 11000
    char quote = '"'; int lane = threadIdx.x % 32; // warp-size
"""
CONDITIONS = """
    #ifndef KERNELS_HIP_H
    #ifdef USE_ROCM
    #define WARP_SIZE 32 // warp-size
    #else
    #define WARP_SIZE 32
    #endif
    #if 0
    #if 1
    int warp_size = 32;
    #endif
    #else
    int warp_size = 32; // warp-size
    #endif
    #if defined(__NVCC__) || defined(__MUSACC__)
    int warp_size = 32;
    #endif
    #ifdef __CUDACC__
    int warp_size = 32; // warp-size
    #endif
    #ifdef __CUDACC__
    int warp_size = 32;
    #elif defined(__HIPCC__)
    #endif
    #if defined(__GFX9__)
    #define WARP_SIZE 64
    #else
    #define WARP_SIZE 32
    #endif
    #ifdef __CUDA_ARCH__
    int warp_size = 32;
    #else
    int warp_size = 32; // warp-size
    #endif
    #endif
"""
HOST = """
    int lanes = 32, lane = car % 32;
    const unsigned FULL_MASK = 0xffffffff;
    void pause() { asm volatile("pause"); }
"""
PORTED = """
    #include <hip/hip_runtime.h>
    #include "cuda_utils.h"
    #include <cuda_fp16.h> // cuda-header
    #  include "cublas_v2.h" // cuda-header
    #ifdef __HIP_PLATFORM_NVIDIA__
    #include <cuda.h>
    #endif
"""
BRIDGE = """
    #ifdef OUR_OTHER_BUILD
    #include <hip/hip_runtime.h>
    #else
    #include <cuda_runtime.h>
    #endif
"""
BUILDS = """
    import os, subprocess
    from torch.utils import cpp_extension
    from torch.utils.cpp_extension import CppExtension, CUDAExtension as Extension, load

    Extension("a", ["a.cu"])  # cuda-extension
    CppExtension("a", ["a.cpp"])
    load("a", sources=["a.cpp", "a.cu"])  # cuda-extension
    load("a", sources=["a.cpp"], with_cuda=False)
    cpp_extension.load_inline("a", "int f();", cuda_sources="int f() {}")  # cuda-extension
    cpp_extension.load_inline("a", "int f();", cuda_sources=None)
    subprocess.run(["/usr/local/cuda/bin/nvcc", "a.cu"])  # nvcc
    os.environ["CUDACXX"] = "/usr/local/cuda/bin/nvcc"  # nvcc
    print("nvcc")
"""
LIBRARIES = """
    import pycuda.autoinit  # cuda-library
    import pycuda.driver
    from numba import cuda, njit  # cuda-library
    try:
        import cupy
    except ImportError:
        cupy = None

    @cuda.jit
    def kernel(x):
        return cupy.sum(x)
"""


def marked(source):
    lines = enumerate(source.removeprefix("\n").splitlines(), 1)
    found = ((number, re.search(r" (?://|#) ([a-z-]+)$", line)) for number, line in lines)
    return [(number, f"native.{mark[1]}") for number, mark in found if mark]


def inspect(project, name, source, target):
    options = ["--target", target] if target else []
    findings = project.write({name: source}).findings("inspect", name, *options)
    return [f for f in findings if f["rule"].startswith(("native.", "source."))]


@pytest.mark.parametrize(
    ("name", "source", "target"),
    [
        ("warps.cu", WARPS, "rocm"),
        ("warps.mu", WARPS, "musa"),
        ("warps.hpp", WARPS, None),
        ("groups.cu", GROUPS, "rocm"),
        ("masks.hip", MASKS, "rocm"),
        ("assembly.cuh", ASSEMBLY, "musa"),
        ("thresholds.h", THRESHOLDS, "rocm"),
        ("text.cu", TEXT, "rocm"),
        ("conditions.cuh", CONDITIONS, "rocm"),
        ("host.cpp", HOST, None),
        ("ported.cpp", PORTED, "rocm"),
        ("ported.hip", PORTED, None),
        ("bridge.h", BRIDGE, "rocm"),
        ("setup.py", BUILDS, "musa"),
        ("kernels.py", LIBRARIES, "npu"),
    ],
    ids=lambda value: value if value and "\n" not in value else "",
)
def test_exactly_the_marked_lines_are_reported(project, name, source, target):
    findings = inspect(project, name, source, target)
    assert [(f["line"], f["rule"]) for f in findings if f["level"] != "note"] == marked(source)


@pytest.mark.parametrize(
    ("name", "source"),
    [("a.cu", WARPS + MASKS + ASSEMBLY + THRESHOLDS), ("a.py", BUILDS)],
    ids=["kernels", "builds"],
)
def test_nothing_is_wrong_on_cuda(project, name, source):
    assert inspect(project, name, source, "cuda") == []


def test_a_mask_fails_the_build_only_on_rocm(project):
    source = "int f() { return __any_sync(0xffffffff, 1); }"
    levels = {
        t: [f["level"] for f in inspect(project, "a.cu", source, t)]
        for t in ("rocm", "musa", "mps")
    }
    assert levels == {"rocm": ["error"], "musa": ["warning"], "mps": []}


def test_a_guard_for_one_backend_does_not_cover_another(project):
    source = '#ifndef USE_ROCM\nvoid f() { asm("bar.sync 0;"); }\n#endif\n'
    assert inspect(project, "a.cu", source, "rocm") == []
    assert [f["line"] for f in inspect(project, "a.cu", source, "musa")] == [2]


def test_an_unported_file_gets_one_note_unless_the_build_converts_it(project):
    source = "#include <cuda.h>\n#include <cuda_fp16.h>\n"
    assert [f["level"] for f in inspect(project, "a.cu", source, "musa")] == ["note"]
    assert inspect(project, "a.cu", source, "rocm") == []


def test_rocm_builds_cuda_extensions_but_has_no_nvcc(project):
    assert {f["rule"] for f in inspect(project, "setup.py", BUILDS, "rocm")} == {"native.nvcc"}


@pytest.mark.parametrize(
    "reading",
    [
        "text = (Path(__file__).parent / 'k.cu').read_text()",
        "with open('k.cu') as file:\n    text = HEAD + file.read()",
        "text = Path('k.cu').open().read()",
    ],
)
def test_load_inline_builds_the_files_whose_text_it_is_given(project, reading):
    files = {
        "a.py": "from pathlib import Path\nfrom torch.utils.cpp_extension import load_inline\n"
        f"{reading}\next = load_inline('e', '', cuda_sources=[text], functions=['f'])\n",
        "k.cu": "__global__ void used() {}",
        "other.cu": "__global__ void spare() {}",
    }
    findings = project.write(files).findings("inspect", ".", "--target", "npu")
    kernels = {f["path"]: f["message"] for f in findings if f["rule"] == "native.kernel"}
    assert [path for path in sorted(kernels) if "No build" in kernels[path]] == ["other.cu"]
