"""The port of C++ to MUSA, and the files that it renames."""

import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from obelisk_lint.backends.toolkits import Counterpart, name_table
from obelisk_lint.driver.porting import migrate
from obelisk_lint.driver.projects import Options
from obelisk_lint.errors import ObeliskError
from obelisk_lint.migrate.destination import destination_for
from obelisk_lint.migrate.edits import apply, in_order
from obelisk_lint.migrate.extensions.native import port_native
from obelisk_lint.migrate.outcome import Orders

CONTEXT = (
    "#include <ATen/cuda/CUDAContext.h>\n",
    "#include <torch_musa/csrc/aten/musa/MUSAContext.h>\n",
)
MIGRATE = ("migrate", ".", "--target", "musa")


def ported(text, card=None, **orders):
    outcome = port_native(text, Path("/a.cpp"), destination_for("musa", card), Orders(**orders))
    left = [(text[each.start : each.end], each.hold.reason.key) for each in outcome.left]
    return apply(text, in_order(outcome.edits)), left


def both(template):
    """`{old|new}` is a place that changes."""
    return tuple(re.sub(r"\{([^{}|]*)\|([^{}|]*)\}", side, template) for side in (r"\1", r"\2"))


REWRITTEN = [
    "void start() { work {<< <|<<<}grid, block {>> >|>>>} (x); out << (a < b); }",
    "template <class T> void clear() { {|typename }T::Sum total = 0; }",
    "{cudaError_t|musaError_t} e = ::{cudaMalloc|musaMalloc}(&p, n * {CUDART_PI|MUSART_PI});",
    "void f({cudaStream_t|musaStream_t}) { g(flags & {cudaEventDefault|musaEventDefault}); }",
    "API {cudaError_t|musaError_t} (*callback)(void);",
    "#ifndef {__CUDACC__|__MUSACC__}\n#define {__CUDACC__|__MUSACC__}\n#endif",
    "int version() { return {CUDA_VERSION|MUSA_VERSION}; }",
    'void show() { printf("%d", {CUDART_VERSION|MUSART_VERSION}); }',
    "#define SYNC {cudaDeviceSynchronize|musaDeviceSynchronize}()",
    "void f() { BEGIN_THREADS {cudaFree|musaFree}(p); if (e > {cudaSuccess|musaSuccess}) g(); }",
    "auto k = {cudaMemcpyKind|musaMemcpyKind}::{cudaMemcpyDefault|musaMemcpyDefault};",
    "auto s = at::{cuda|musa}::{getCurrentCUDAStream|getCurrentMUSAStream}();",
    "auto s = at::{cuda|musa} /* why */ ::\n  {getCurrentCUDAStream|getCurrentMUSAStream}();",
    "using namespace at::{cuda|musa}; {CUDAStream|MUSAStream} s = getStreamFromPool();",
    "namespace ac = at::{cuda|musa}; ac::{CUDAStream|MUSAStream} s;",
    "using c10::{cuda|musa}::{CUDAStream|MUSAStream}; {CUDAStream|MUSAStream} s;",
    "using Queue = c10::{cuda|musa}::{CUDAStream|MUSAStream}; Queue s;",
    "namespace at::native { auto s = {cuda|musa}::{getCurrentCUDAStream|getCurrentMUSAStream}(); }",
    "namespace at::cuda { void f() { {CUDAStream|at::musa::MUSAStream} s; } }",
    "bool f(T x) { bool is_cuda = x.{is_cuda|is_privateuseone}(); return is_cuda; }",
    '#define ON_CARD(x) CHECK(x.{type().is_cuda|is_privateuseone}(), #x " must be CUDA")',
    "bool f() { return options.device().{is_cuda|is_privateuseone}(); }",
    "auto f() { return x.{cuda(|to(c10::kPrivateUse1}); }",
    "auto o = torch::device(torch::{kCUDA|kPrivateUse1});",
    "using namespace at; bool b = t == DeviceType::{CUDA|PrivateUse1};",
    "TORCH_LIBRARY_IMPL(my, {CUDA|PrivateUse1}, m) {}\nTORCH_LIBRARY_IMPL(my, CPU, m) {}",
    "TORCH_LIBRARY_IMPL(my, {AutocastCUDA|AutocastPrivateUse1}, m) {}",
    "#if defined({__CUDACC__|__MUSACC__}) || defined(__HIPCC__)\n#endif",
    "#if {__CUDA_ARCH__|__MUSA_ARCH__} > 0\n#elif defined {CUDA_VERSION|MUSA_VERSION}\n#endif",
    "#ifdef USE_ROCM\n#define cudaFree hipFree\n#else\nauto f = {cudaFree|musaFree};\n#endif",
    "#ifndef WITH_CUDA\ntypedef void* {cudaStream_t|musaStream_t};\n#endif",
    "void f() { int cudaError = 0; g(cudaError); }\nvoid g() { {cudaError|musaError} e; }",
    "namespace my { int cudaFree(void* p) { return ::{cudaFree|musaFree}(p); } }",
    "void f() { thrust::sort(thrust::{cuda|musa}::par.on(s), a, b); }",
]


@pytest.mark.parametrize("template", REWRITTEN)
def test_a_name_is_ported_once(template):
    before, after = (head + body for head, body in zip(CONTEXT, both(template), strict=True))
    assert ported(before) == (after, [])
    assert ported(after) == (after, [])


@pytest.mark.parametrize(
    "text",
    [
        '// cudaMalloc\nauto s = "cudaMalloc"; /* x.is_cuda() */ auto r = R"(at::kCUDA)";',
        "int cudaHelper(); int add_cuda(); int n = cudaHelper() + CUDA_NUM_THREADS;",
        "#define cudaMalloc my_malloc\nvoid f() { cudaMalloc(p); }",
        "struct S { int cudaError; int f() { return cudaError; } }; int g(S s) { s.cudaError; }",
        "int f(const float* cudaArray) { return cudaArray[0]; }",
        "enum class DeviceType { CPU, CUDA }; using namespace at; auto t = DeviceType::CUDA;",
        "auto t = other::DeviceType::CUDA; auto p = other::cudaMalloc;",
        "namespace cuda { int run(); } using namespace at; int n = cuda::run();",
        "#ifdef USE_MUSA\nmusaFree(p);\n#else\ncudaFree(p);\n#endif",
        "#if defined(__CUDACC__) || defined(__MUSACC__)\n#endif",
        "#if 0\ncudaFree(p);\n#endif",
        "#include <cub/cub.cuh>\nCUDA_KERNEL_LOOP(i, n) { CUDA_KERNEL_ASSERT(i); }",
        'void f() { asm volatile("trap;"); }',
    ],
)
def test_what_is_not_cudas_stays(text):
    assert ported(text) == (text, [])


@pytest.mark.parametrize(
    ("text", "place", "why"),
    [
        (
            "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600\n#endif",
            "__CUDA_ARCH__",
            "nvidia-number",
        ),
        ("#if (CUDA_VERSION / 1000) >= 11\n#endif", "CUDA_VERSION", "nvidia-number"),
        ("bool recent() { return CUDA_VERSION >= 11000; }", "CUDA_VERSION", "nvidia-value"),
        ("constexpr int kRelease = CUDA_VERSION;", "CUDA_VERSION", "nvidia-value"),
        ("int chip() { return __CUDA_ARCH__; }", "__CUDA_ARCH__", "nvidia-value"),
        ("int version() { return CUDNN_VERSION; }", "CUDNN_VERSION", "no-name"),
        ("void f() { cudnnCreate(&h); }", "cudnnCreate", "no-name"),
        ("void f() { torch::cuda::synchronize(); }", "torch::cuda::synchronize", "no-name"),
        ("void f() { at::cuda::fromTomorrow(); }", "at::cuda::fromTomorrow", "no-name"),
        ("#include <nvrtc.h>", "nvrtc.h", "no-header"),
        ("#include <THC/THC.h>", "THC/THC.h", "no-header"),
        ('at::Device d("cuda:0");', '"cuda:0"', "device-string"),
        ("#define API(name) cuda##name", "cuda", "pasted"),
        (
            "struct B { bool is_cuda(); }; bool f(B b) { return b.is_cuda(); }",
            "is_cuda",
            "own-member",
        ),
        (
            "bool f(T t) { return t == at::kCUDA || t == at::kPrivateUse1; }",
            "at::kCUDA",
            "both-devices",
        ),
    ],
)
def test_what_is_not_certain_is_listed(text, place, why):
    assert ported(text) == (text, [(place, why)])


def test_the_release_decides_the_name_and_the_header():
    text = "#include <ATen/cuda/CUDAUtils.h>\nauto f = c10::cuda::MaybeSetDevice;\n"
    old, left = ported(text, "musa-1.3.0")
    assert "<ATen/musa/MUSA_PORT_Utils.h>" in old
    assert left == [("c10::cuda::MaybeSetDevice", "no-name")]
    new, left = ported(text, "musa-2.7.1")
    assert ("<ATen/musa/MUSAUtils.h>" in new, "c10::musa::MaybeSetDevice" in new) == (True, True)
    assert name_table("musa", "2.9.1") == name_table("musa", "2.7.1")
    assert name_table("musa").names["cudaMalloc"] == Counterpart("musaMalloc")


@pytest.mark.parametrize(
    ("code", "left"),
    [
        ("auto& t = at::CUDA(at::kFloat);", [("at::CUDA", "no-name")]),
        ("int n = __reduce_add_sync(lanes, 1);", [("__reduce_add_sync", "unconfirmed")]),
        ("float x = __ldcs(p) + __ldg(p);", [("__ldcs", "unconfirmed")]),
        ("float __ldcs(float* p); float x = __ldcs(p);", []),
    ],
)
def test_a_name_that_is_not_known_to_be_there_is_listed(code, left):
    assert ported(code) == (code, left)


def test_a_header_that_a_name_needs_is_added_under_the_same_condition():
    before, after = both(
        "#ifdef WITH_CUDA\n#include <a.h>\n{|#include <torch_musa/csrc/core/MUSAGuard.h>\n}#endif\n"
        "#include <b.h>\n#ifdef WITH_CUDA\nc10::{cuda::CUDAGuard|musa::MUSAGuard} g(0);\n#endif\n"
    )
    assert ported(before.replace("\n", "\r\n")) == (after.replace("\n", "\r\n"), [])


def test_where_cuda_is_kept_the_places_are_only_listed():
    text = "void f() { cudaFree(p); }"
    assert ported(text, adds_a_branch=True) == (text, [("cudaFree", "cuda-is-kept")])


@pytest.mark.parametrize("seed", range(20))
def test_a_second_run_changes_nothing_and_other_bytes_stay(seed):
    draw = random.Random(seed)
    # These declare or open nothing that the others use.
    pieces = [each for each in REWRITTEN if not re.search("using|namespace|typedef", each)]
    gaps = ["\n", "\r\n", "\n\t// cudaFree \xe9\n", '\nauto s = "at::kCUDA";\r\n', "\n\f\n"]
    drawn = (piece + draw.choice(gaps) for piece in draw.sample(pieces, 8))
    before, after = (a + b for a, b in zip(CONTEXT, both("".join(drawn)), strict=True))
    assert ported(before) == (after, [])
    assert ported(after) == (after, [])


FILES = {
    "csrc/add.cu": b'\xef\xbb\xbf#include "util.cuh"\r\nvoid f() { cudaFree(cudaArray); }\r\n',
    "csrc/my dir/util.cuh": b"// caf\xe9\nextern void* cudaArray;\n",
    "csrc/empty.cuh": b"",
    "csrc/bind.cpp": b'#include "my dir/util.cuh"\n',
}
PORTED = {
    "csrc/add.mu": b'\xef\xbb\xbf#include "util.muh"\r\nvoid f() { musaFree(cudaArray); }\r\n',
    "csrc/my dir/util.muh": FILES["csrc/my dir/util.cuh"],
    "csrc/empty.muh": b"",
    "csrc/bind.cpp": b'#include "my dir/util.muh"\n',
}


def contents():
    return {p.as_posix(): p.read_bytes() for p in Path("csrc").rglob("*") if p.is_file()}


def test_applying_renames_the_files_and_keeps_their_modes(project):
    project.write(FILES)
    Path("csrc/add.cu").chmod(0o640)
    report = project.report(*MIGRATE, "--apply")
    assert (contents(), report["findings"]) == (PORTED, [])
    assert Path("csrc/add.mu").stat().st_mode & 0o777 == 0o640
    assert {"old": "csrc/add.cu", "new": "csrc/add.mu"} in report["port"]["renames"]
    again = project.report(*MIGRATE)["port"]
    assert (again["changes"], again["renames"]) == ([], [])


@pytest.mark.parametrize(
    ("folder", "command"),
    [(".", "git apply"), ("sub", "git apply"), (".", "patch -sp1 -i"), ("sub", "patch -sp1 -i")],
)
def test_the_patch_renames_from_any_folder_of_a_repository(project, monkeypatch, folder, command):
    if not shutil.which("git") or not shutil.which(command.split()[0]):
        pytest.skip(f"needs git and {command.split()[0]}")
    subprocess.run(["git", "init", "-q"], check=True)
    is_taken = (folder, command) != ("sub", "patch -sp1 -i")  # only Git's form names an empty file
    project.write({f"{folder}/{name}": data for name, data in FILES.items() if data or is_taken})
    monkeypatch.chdir(folder)
    project.run(*MIGRATE, "--patch", "port.diff")
    assert ("rename to csrc/add.mu" in Path("port.diff").read_text("latin-1")) == (folder == ".")
    subprocess.run([*command.split(), "port.diff"], check=True, stdin=subprocess.DEVNULL)
    assert contents() == {name: data for name, data in PORTED.items() if data or is_taken}


def test_a_file_that_is_not_text_is_renamed_whole(project):
    project.write({"csrc/a.cu": b"cudaFree(p);\0"})
    project.run(*MIGRATE, "--apply")
    assert contents() == {"csrc/a.mu": b"cudaFree(p);\0"}


def test_if_one_rename_fails_no_file_is_changed(project):
    project.write(FILES)
    migration = migrate(["."], "musa", None, Options())
    project.write({"csrc/empty.muh": b"mine"})
    with pytest.raises(ObeliskError, match="No file was changed"):
        migration.apply()
    assert contents() == FILES | {"csrc/empty.muh": b"mine"}


@pytest.mark.parametrize(
    "other",
    [
        {"setup.py": "sources = ['csrc/a.cu']\n"},
        {"setup.py": "sources = glob('csrc/*.cu')\n"},
        {"csrc/a.mu": "int mine;\n"},
    ],
)
def test_a_file_keeps_its_name_if_another_needs_it_or_has_the_new_one(project, other):
    project.write({"pyproject.toml": "", "csrc/a.cu": "int n;\n", **other})
    report = project.report("migrate", "csrc", "--target", "musa")
    assert report["port"]["renames"] == []
    assert [each["message"] for each in report["findings"]] == ["This file was not renamed."]


def test_what_is_left_is_reported_once_at_the_new_path(project):
    kernel = """
        #include <cuda_runtime.h>
        #include <nvrtc.h>
        #if __CUDA_ARCH__ >= 800
        #endif
        #ifdef WITH_CUDA
        __device__ void stop() { asm volatile("trap;"); }
        #endif
        #include <device_launch_parameters.h>
    """
    project.write({"k.cu": kernel, "run.sh": "wc k.cu\n"})
    report = project.report(*MIGRATE)
    assert sorted((f["path"], f["line"], f["rule"]) for f in report["findings"]) == [
        ("k.mu", 2, "native.cuda-header"),
        ("k.mu", 3, "native.version-threshold"),
        ("k.mu", 6, "native.inline-ptx"),
        ("run.sh", 1, "migrate.old-name"),
    ]
    del report["port"]["renames"]
    project.write({"saved.json": json.dumps(report)})
    assert "k.mu" in project.run("report", "saved.json").out


def test_a_submodule_is_ported_only_if_it_builds_an_extension(project):
    kernel = "void f() { cudaFree(p); }\n"
    project.write({"library/.git": "gitdir: x\n", "library/a.cu": kernel})
    project.write({"ops/.git": "gitdir: y\n", "ops/b.cu": kernel})
    project.write({"ops/setup.py": "from torch.utils import cpp_extension\n"})
    assert project.report(*MIGRATE)["port"]["renames"] == [{"old": "ops/b.cu", "new": "ops/b.mu"}]


def test_only_what_is_certain_not_to_compile_is_an_error(project):
    project.write({"a.cu": "#include <THC/THCAtomics.cuh>\nint major = CUDA_VERSION / 1000;\n"})
    errors = [each for each in project.findings(*MIGRATE) if each["level"] == "error"]
    assert [each["line"] for each in errors] == [2]
