"""The pieces of a small extension."""

import textwrap

KERNEL = "__global__ void twice(float* x) { x[threadIdx.x] *= 2; }\n"
SOURCES = {"csrc/ops.cpp": "int one() { return 1; }\n", "csrc/twice_cuda.cu": KERNEL}
IMPORTS = "import glob, os\nfrom torch.utils.cpp_extension import BuildExtension, CUDAExtension\n"
VENDOR = "torch_musa.utils.musa_extension"


def setup_py(arguments, before=""):
    call = f'CUDAExtension("ops", ["csrc/twice_cuda.cu"], {arguments})\n'
    return {"setup.py": IMPORTS + textwrap.dedent(before) + call}


def reasons(findings):
    return [(each["line"], each["left_because"].split(",")[0]) for each in findings]
