"""Ports a small extension to ROCm, and builds it for both stacks with the real compilers."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from obelisk_lint.backends.toolkits.hipcc import nvcc_options

FIXTURE = Path(__file__).parents[3] / "fixtures" / "extensions" / "smooth"
HIPCC = ["hipcc", "--offload-arch=gfx90a", "-DUSE_ROCM=1"]


def needs(compiler):
    return pytest.mark.skipif(not shutil.which(compiler), reason=f"{compiler} is not installed")


@pytest.fixture
def ported(project):
    shutil.copytree(FIXTURE, project.root, dirs_exist_ok=True)
    project.report("migrate", ".", "--target", "rocm", "--apply")
    return project


def built_by(script, hip):
    """The flags for device code of each extension, on ROCm or on CUDA."""
    built = []
    tools = SimpleNamespace(
        CUDA_HOME=None if hip else "/cuda",
        BuildExtension=None,
        CUDAExtension=lambda name, sources, extra_compile_args: extra_compile_args["nvcc"],
    )
    modules = {
        "torch": SimpleNamespace(version=SimpleNamespace(hip=hip)),
        "torch.utils.cpp_extension": tools,
        "setuptools": SimpleNamespace(setup=lambda ext_modules, **_: built.extend(ext_modules)),
        "subprocess": SimpleNamespace(check_output=lambda *_, **__: "release 12.4"),
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, module in modules.items():
            patch.setitem(sys.modules, name, module)
        runpy.run_path(str(script))
    return built


def compiled(*command):
    environment = {**os.environ, "HIP_PLATFORM": "amd"}  # or else hipcc would hand over to nvcc
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


def hipified(folder):
    """With the arguments that `CUDAExtension` gives."""
    hipify = pytest.importorskip("torch.utils.hipify.hipify_python").hipify
    source = str(folder / "smooth.cu")
    results = hipify(
        project_directory=str(folder),
        output_directory=str(folder),
        includes=[str(folder / "*")],
        extra_files=[source],
        is_pytorch_extension=True,
        hipify_extra_files_only=True,
    )
    return results[source].hipified_path


def test_the_script_builds_on_rocm_and_is_the_same_on_cuda(ported):
    original, script = FIXTURE / "setup.py", ported.root / "setup.py"
    with pytest.raises(NameError):
        built_by(original, hip="7.1")
    assert built_by(script, hip="7.1") == [
        ["-O1", "-std=c++17", "-fgpu-flush-denormals-to-zero", "-fPIC", "-Wall"]
    ]
    assert built_by(script, hip=None) == built_by(original, hip=None)
    again = ported.report("migrate", ".", "--target", "rocm")
    assert again["port"]["changes"] == []
    assert [each for each in again["findings"] if each["level"] == "error"] == []


@needs("hipcc")
def test_hipcc_rejects_the_original(project):
    shutil.copytree(FIXTURE, project.root, dirs_exist_ok=True)
    (flags,) = built_by(FIXTURE / "setup.py", hip=None)
    assert "--use_fast_math" in compiled(*HIPCC, "-c", hipified(project.root), *flags).stderr
    # Empty headers let the compiler get as far as the code.
    project.write({"stubs/cuda/std/type_traits": "", "stubs/device_launch_parameters.h": ""})
    flags = "-std=c++17", "-Istubs", "-fsyntax-only", "--cuda-device-only"
    errors = compiled(*HIPCC, "-c", "smooth.hip", *flags).stderr
    for part in (
        "'cuda'",
        "hipFuncSetAttribute",
        "LaunchTooLarge",
        "kItems",
        "expected expression",
    ):
        assert any(part in line for line in errors.splitlines() if "error:" in line), errors


@needs("hipcc")
def test_hipcc_compiles_the_port(ported):
    (flags,) = built_by(ported.root / "setup.py", hip="7.1")
    result = compiled(*HIPCC, "-c", hipified(ported.root), "-o", "smooth.o", *flags)
    assert result.returncode == 0, result.stderr
    assert b"amdgcn" in (ported.root / "smooth.o").read_bytes()


@needs("hipcc")
def test_hipcc_takes_every_counterpart(project):
    project.write({"empty.hip": ""})
    result = compiled(*HIPCC, "-###", "-c", "empty.hip", *nvcc_options().counterparts.values())
    assert (result.returncode, "clang: " in result.stderr) == (0, False), result.stderr


@needs("nvcc")
def test_nvcc_still_compiles_the_port(ported):
    (flags,) = built_by(ported.root / "setup.py", hip=None)
    result = compiled("nvcc", "-c", "smooth.cu", *flags)
    assert result.returncode == 0, result.stderr
