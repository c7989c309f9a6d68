"""A line that ends in `// rule level` gets that finding, and no other line gets one of these."""

import re
from pathlib import Path

import pytest

from obelisk_lint.languages.cuda.reader import read_native
from obelisk_lint.languages.extension_facts import NativeFunction
from obelisk_lint.languages.facts import DeviceCheck, SharedMemory

RULES = {
    f"native.{name}"
    for name in (
        *("warp-size", "partial-warp", "shared-memory", "device-check"),
        *("tensor-cores", "cooperative-groups", "cutlass"),
    )
}

TRAITS = """
    template <int Threads_, int Items, class T> struct Traits {
      static constexpr int kThreads = Threads_;
      using Load = cub::BlockLoad<T, kThreads, Items, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    };
    template <int Items, int Threads = 128> void launch() {
      SWITCH(flag, kEven, [&] { using Own = Traits<Threads, Items, float>; run<Own>(); });
    }
    template <int N> __global__ void direct() { cub::BlockLoad<float, N, 4> load; }
    template <int N> __global__ void sum() { typedef cub::BlockReduce<float, N> Reduce; }
    template <int Warps> void by_warps() { launch<4, Warps * 32>(); }
    constexpr int kSmall = 16 * 2;
    void choose() {
      launch<4, 32>(); // partial-warp error
      launch<4, kSmall>(); // partial-warp error
      launch<32>();
      launch<32, 64>();
      by_warps<3>(); // partial-warp error
      by_warps<2>();
      direct<32><<<1, 32>>>();
      sum<32><<<1, 32>>>(); // partial-warp warning
      sum<96><<<1, 96>>>();
      if (at::cuda::warp_size() == 32) { prepare(); launch<8, 32>(); }
      launch<2, 32>(); // partial-warp error
    #ifndef USE_ROCM
      launch<4, 32>();
    #endif
    }
"""
BY_BRANCH = """
    #ifdef USE_ROCM
    #define THREADS 64
    #else
    #define THREADS 32
    #endif
    using A = cub::BlockStore<float, THREADS, 4, cub::BLOCK_STORE_WARP_TRANSPOSE>;
    template <int N> struct B {
    #ifndef USE_ROCM
      using Store = cub::BlockStore<float, N, 4, cub::BLOCK_STORE_WARP_TRANSPOSE>;
    #endif
    };
    B<32> b;
"""
WIDTHS = """
    #define DOWN(value, distance) __shfl_down(value, (distance))
    template <int N> struct Shape { static constexpr int kAcross = N; };
    template <class S> __global__ void total(float v) {
      for (int d = S::kAcross / 2; d > 0; d /= 2) v += DOWN(v, d);
    }
    template <int N> __global__ void part(float v) {
      int own = threadIdx.x, copy = own;
      if ((copy & (N - 1)) == 0) v = __shfl_xor(v, 1);
    }
    template <int N> __global__ void tiled(float v) {
      for (int d = N / 2; d > 0; d /= 2) v += __shfl_down(v, d, N) + tile.shfl_down(v, d);
    }
    void start() {
      total<Shape<32>><<<1, 256>>>(0); // warp-size warning
      total<Shape<8>><<<1, 256>>>(0);
      part<32><<<1, 256>>>(0); // warp-size warning
      tiled<32><<<1, 256>>>(0);
    }
"""
LAUNCHES = """
    __device__ float sum(float v) {
      for (int d = warpSize / 2; d; d /= 2) v += __shfl_down(v, d);
      return v;
    }
    __global__ void rows(float* x) { x[0] = sum(x[threadIdx.x]); }
    __global__ void fill(float* x) { x[threadIdx.x] = 0; }
    void start(float* x) {
      int grown = 32;
      grown *= 2;
      dim3 flat(32), square(32, 8);
      rows<<<1, flat>>>(x); // partial-warp warning
      rows<<<1, square>>>(x);
      rows<<<1, grown>>>(x);
      fill<<<1, 32>>>(x);
    }
"""
SHARED = """
    constexpr size_t kBytes = 24 * 1024 * sizeof(float);
    __global__ void small() { __shared__ float tile[96][128]; extern __shared__ char rest[]; }
    void start(int n) {
      cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 16);
      cudaFuncSetAttribute(
          k, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes); // shared-memory warning
      set(k, cudaFuncAttributeMaxDynamicSharedMemorySize, n); // shared-memory warning
    }
    void launch() { k<<<1, 64, kBytes>>>(); } // shared-memory warning
    void informed(int n) {
      if (n <= properties.sharedMemPerBlockOptin)
        cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, n);
    }
"""
LIBRARIES = """
    #include <mma.h> // tensor-cores error
    #include <cooperative_groups.h>
    #include <cooperative_groups/reduce.h> // cooperative-groups error
    #include "cute/tensor.hpp" // cutlass error
    using namespace nvcuda; // tensor-cores error
    namespace groups = cooperative_groups;
    __global__ void work(int cute) {
      wmma::mma_sync(c, a, b, c); // tensor-cores error
      auto tile = groups::tiled_partition<32>(groups::this_thread_block());
      groups::reduce(tile, 1, add); // cooperative-groups warning
      groups::this_cluster().sync(); // cooperative-groups error
      cutlass::half_t first; // cutlass error
      cutlass::half_t second;
    }
"""
BRIDGED = """
    #ifdef USE_ROCM
    namespace wmma = rocwmma;
    #else
    namespace wmma = nvcuda::wmma;
    #endif
    __global__ void work() { wmma::mma_sync(c, a, b, c); }
"""
GROUPS_ON_MUSA = """
    #include <cooperative_groups.h> // cooperative-groups warning
    __global__ void work() { cooperative_groups::this_grid().sync(); } // cooperative-groups warning
"""
OPENED_GROUPS = """
    using namespace cooperative_groups;
    __device__ float exclusive_scan(float x) { return x; }
    __global__ void work(int reduce) {
      thread_block block = this_thread_block();
      this_cluster().sync(); // cooperative-groups error
      inclusive_scan(block, 1); // cooperative-groups warning
      exclusive_scan(reduce) + other.memcpy_async(1);
    }
"""
TILES = """
    __device__ float sum(Group::thread_block_tile<32> tile, float v) {
      for (int d = 16; d; d /= 2) v += tile.shfl_down(v, d); // warp-size warning
    }
"""
CHECKS = """
    void a(Tensor x) { if (x.is_cuda()) card(x); else host(x); } // device-check error
    void b(Tensor x) { TORCH_CHECK(x.device().type() == at::kCUDA); } // device-check error
    void c(Tensor x) { if (x.is_cuda() || x.is_privateuseone()) card(x); }
    void d(Tensor x) { if (x.is_cuda() || x.is_xpu()) card(x); } // device-check error
    void e(Tensor x, Tensor y) { TORCH_CHECK(x.is_cuda() == y.is_cuda(), "is_cuda()"); }
    TORCH_LIBRARY_IMPL(ops, CUDA, m) {} // device-check warning
"""
REGISTERED = """
    TORCH_LIBRARY_IMPL(ops, CUDA, m) {}
    TORCH_LIBRARY_IMPL(ops, PrivateUse1, m) {}
"""
NO_PORT = """
    void a(Tensor x) { TORCH_CHECK(x.is_cuda()); } // device-check error
    void b(Tensor x) { TORCH_CHECK(x.is_cuda()); }
    void c(Tensor x) { x.is_cuda() ? card(x) : host(x); } // device-check error
"""


def unmarked(source):
    return re.sub(r" // .*", "", source)


CASES = {
    "traits": (TRAITS, "rocm"),
    "traits-on-musa": (unmarked(TRAITS), "musa"),
    "by-branch": (BY_BRANCH, "rocm"),
    "widths": (WIDTHS, "rocm"),
    "launches": (LAUNCHES, "rocm"),
    "shared": (SHARED, "rocm"),
    "libraries": (LIBRARIES, "rocm"),
    "bridged": (BRIDGED, "rocm"),
    "opened-groups": (OPENED_GROUPS, "rocm"),
    "groups-on-musa": (GROUPS_ON_MUSA, "musa"),
    "details-with-no-port": (unmarked(TRAITS + SHARED + LIBRARIES), "xpu"),
    "tiles": (unmarked(TILES), "rocm"),
    "tiles-not-established": (TILES, "xpu"),
    "checks": (CHECKS, "musa"),
    "checks-on-rocm": (unmarked(CHECKS), "rocm"),
    "registered": (REGISTERED, "musa"),
    "checks-with-no-port": (NO_PORT, "npu"),
}


@pytest.mark.parametrize(("source", "target"), CASES.values(), ids=CASES)
def test_exactly_the_marked_lines_are_reported(project, source, target):
    findings = project.write({"a.cu": source}).findings("inspect", "a.cu", "--target", target)
    shown = (f for f in findings if f["level"] != "note" and f["rule"] in RULES)
    found = [(f["line"], f["rule"], f["level"]) for f in shown]
    lines = enumerate(source.removeprefix("\n").splitlines(), 1)
    marks = ((number, re.search(r" // (\S+) (\w+)$", line)) for number, line in lines)
    assert sorted(found) == [(n, f"native.{mark[1]}", mark[2]) for n, mark in marks if mark]


def test_an_argument_is_followed_into_the_headers_that_a_source_includes(project):
    files = {
        "setup.py": """
            from torch.utils.cpp_extension import CUDAExtension
            CUDAExtension("ops", ["a.cu", "b.cu"])
        """,
        "all.h": '#include "scan.cuh"',
        "scan.cuh": TRAITS.partition("    void choose")[0] + WIDTHS.partition("    void start")[0],
        "a.cu": """
            #include "all.h"
            template <int N> void own() { launch<4, N>(); }
            void start() {
              own<96>();
              launch<32, 64>();
              part<32><<<1, 256>>>(0);
            }
        """,
        "b.cu": "void other() { launch<4, 32>(); }",
    }
    findings = project.write(files).findings("inspect", ".", "--target", "rocm")
    assert sorted((f["path"], f["line"], f["rule"]) for f in findings if f["rule"] in RULES) == [
        ("a.cu", 4, "native.partial-warp"),
        ("a.cu", 6, "native.warp-size"),
    ]


def test_a_constant_of_a_header_is_a_width_or_a_mask_if_a_source_uses_it_so(project):
    files = {
        "setup.py": """
            from torch.utils.cpp_extension import CUDAExtension
            CUDAExtension("ops", ["a.cu", "b.cu"])
        """,
        "sizes.h": """
            #define WS 32
            constexpr int kTile = 32;
            constexpr unsigned EVERYONE = 0xffffffff;
            constexpr unsigned LOW_BITS = 0xffffffff;
            enum { BITS = 5, FIVE = 5 };
        """,
        "a.cu": """
            #include "sizes.h"
            __global__ void sum(float* tile) {
              for (int d = WS / 2; d; d /= 2)
                v += __shfl_down_sync(EVERYONE, v, d);
              tile[kTile] = LOW_BITS & v;
              int warp = threadIdx.x >> BITS;
              int lane = threadIdx.x % FIVE;
            }
        """,
        "b.cu": "__global__ void other() { int lane = threadIdx.x % kTile; }",
    }
    findings = project.write(files).findings("inspect", ".", "--target", "rocm")
    rules = {"native.warp-size", "native.lane-mask"}
    assert sorted((f["path"], f["line"], f["level"]) for f in findings if f["rule"] in rules) == [
        ("a.cu", 3, "warning"),
        ("a.cu", 6, "warning"),
        ("sizes.h", 1, "warning"),
        ("sizes.h", 3, "error"),
        ("sizes.h", 5, "warning"),
    ]


def read(text, kind):
    return [each.fact for each in read_native(text, Path("a.cu")) if isinstance(each.fact, kind)]


@pytest.mark.parametrize(
    ("body", "form"),
    [
        ("if (x.is_cuda()) return card(x); return host(x);", "branch"),
        ("if (x.is_cuda()) { return card(x); } AT_ERROR(text);", "assertion"),
        ("if (!x.device().is_cuda()) { throw Error(); } card(x);", "assertion"),
        ("if (x.device().type() != c10::DeviceType::CUDA) return host(x);", "branch"),
        ("if (x.is_cuda()) a(); else if (x.is_cpu()) b(); else TORCH_CHECK(false);", "assertion"),
        ("if (x.is_cuda()) { a(); } else { TORCH_CHECK(x.is_cpu()); b(); }", "assertion"),
        ("if (x.is_cuda()) { a(); } else { TORCH_CHECK(x.dim() == 2); b(); }", "branch"),
        ("TORCH_CHECK(!x.is_cuda());", "branch"),
        ("NEED(x.type().is_cuda());", "assertion"),
        ("switch (type) { case at::kCUDA: a(); break; default: AT_ERROR(text); }", "assertion"),
        ('m.impl("a", c10::DispatchKey::CUDA, a);', "registration"),
    ],
)
def test_a_check_that_raises_is_told_from_one_that_goes_on(body, form):
    text = f"#define NEED(test) if (!(test)) throw 1\nvoid f(Tensor x) {{ {body} }}"
    assert [each.form for each in read(text, DeviceCheck)] == [form]


@pytest.mark.parametrize("end", ["if (x.is_cuda(", "cute::", "k<<<1, ", "template <int N ="])
def test_a_file_may_end_anywhere(end):
    assert len(read(f"__global__ void first() {{}}\n{end}", NativeFunction)) == 1


def test_arrays_are_added_up_for_each_use_of_a_template():
    text = """
        template <int Rows, int Columns, class T> __global__ void work() {
          __shared__ __align__(16) T a[Rows][Columns + 1], b[Rows];
          __shared__ Unknown c[100];
          if (Rows > 1000) { __shared__ float dropped[1 << 20]; }
        }
        void start() { work<512, 15, float>(); work<16, 255, double>(); }
    """
    assert read(text, SharedMemory) == [SharedMemory("array", 512 * 16 * 4 + 512 * 4 + 100)]


@pytest.mark.parametrize(
    "text",
    [
        "struct A {" * 1100 + "};" * 1100,
        "void f() { k<<<1, 1, " + "(" * 200 + "1" + ")" * 200 + ">>>(); }",
        "#define A (A + A)\nusing B = B::C;\nvoid f() { k<<<1, 1, A + B::x + 1 / 0>>>(); }",
        "#if A\n{(\n" * 1100,
    ],
    ids=["classes", "parentheses", "circles", "branches"],
)
def test_depth_and_circles_hide_no_kernel(text):
    found = read_native(f"{text}\n__global__ void last() {{}}", Path("a.cu"))
    assert [each.fact.name for each in found if getattr(each.fact, "is_kernel", False)] == ["last"]
