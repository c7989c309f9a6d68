"""Findings that would be true and of no use: harmless uses, and doubts about a card's faults."""

import json
import textwrap
from textwrap import indent

import pytest

INSPECT = ("inspect", ".", "--target", "npu")


@pytest.mark.parametrize(
    ("card", "code", "is_shown"),
    [
        ("xpu", "torch.nonzero(x)", False),
        ("musa", "(x > 0) * y", False),
        ("musa", "(x > 0) * (x < 1)", True),
        ("mlu", "torch.from_numpy(np.linspace(0, 1, 9)).to(x.device)", False),
        ("mps", "torch.from_numpy(np.linspace(0, 1, 9)).to(x.device)", True),
        ("mlu", "x.double()", True),
        ("mlu", "torch.zeros(2, dtype=torch.float64).to(x.device)", True),
    ],
)
def test_a_fault_that_seldom_matters_is_only_possible(project, card, code, is_shown):
    source = f"import numpy as np, torch\ndef f(x: torch.Tensor, y):\n    return {code}\n"
    asked = ("check", ".", "--card", card, "--min-confidence", "possible")
    found = project.write({"a.py": source}).findings(*asked)
    (confidence,) = {each["confidence"] for each in found if each["rule"].startswith("card.")}
    assert (confidence != "possible") is is_shown


@pytest.mark.parametrize(
    ("card", "code", "level"),
    [
        ("xpu", "torch.nn.init.orthogonal_(x)", "note"),
        ("xpu", "torch.linalg.qr(x)", "warning"),
        ("hpu", "torch.cuda.empty_cache()", "note"),
        ("xpu", "torch.cuda.empty_cache()", "warning"),
    ],
)
def test_what_no_edit_would_improve_is_a_note(project, card, code, level):
    project.write({"a.py": f"import torch\ndef f(x: torch.Tensor):\n    {code}\n"})
    assert {each["level"] for each in project.findings("check", ".", "--card", card)} == {level}


def test_a_call_that_falls_back_in_several_operators_is_one_warning(project):
    project.write(
        {"a.py": "import torch\ndef f(x: torch.Tensor):\n    torch.istft(x.detach(), 8)\n"}
    )
    levels = [each["level"] for each in project.findings("check", ".", "--card", "hpu")]
    assert levels.count("warning") == 1
    assert "note" in levels


@pytest.mark.parametrize(
    ("before", "is_shown"),
    [
        ("def other(x):\n    return x.cpu().double()\n", False),
        ("WIDE = torch.float64\n", True),
    ],
)
def test_float64_in_another_function_is_no_request_for_it_here(project, before, is_shown):
    table = "def f(x: torch.Tensor):\n    return torch.from_numpy(np.ones(9)).to(x.device)\n"
    project.write({"a.py": f"import numpy as np, torch\n{before}{table}"})
    assert bool(project.findings("check", ".", "--card", "mlu", "--select", "card")) == is_shown


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        ("card = torch.cuda.get_device_properties(0); print(card.name)", []),
        ("x = torch.cuda.get_device_name(0); keep(x)", []),
        ("x = '{} MB'; print(x); return", ["device.test"]),
        ("x = 'cuda'; print('on the card')", ["silent.picks-cpu"]),
        ("x = x.cuda(); print('on the card')", ["silent.picks-cpu"]),
        ("x = torch.cuda.device_count(); print(x)", ["device.namespace"]),
        ("print(model(x))", ["device.test"]),
        ("print('on the card'); yield x", ["device.test"]),
        ("import fused; print('fused')", ["device.test"]),
        ("x = fast(x); print('on the card')", ["device.test"]),
    ],
)
def test_a_branch_only_logs_if_it_leaves_nothing_for_later_code(project, body, shown):
    source = (
        f"import torch\ndef f(x):\n    if torch.cuda.is_available():\n        {body}\n    use(x)\n"
    )
    findings = project.write({"a.py": source}).findings(*INSPECT)
    assert [each["rule"] for each in findings if each["level"] != "note"] == shown


def test_a_choice_of_device_counts_where_only_other_files_use_it(project):
    source = "import torch\nif torch.cuda.is_available():\n    DEVICE = 'cuda'\n    print('card')\n"
    findings = project.write({"a.py": source}).findings(*INSPECT)
    assert [each["rule"] for each in findings if each["level"] != "note"] == ["silent.picks-cpu"]


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        ("form = '{} MB' if torch.cuda.is_available() else '{}'; print(form.format(x))", []),
        ("form = '{} MB' if torch.cuda.is_available() else '{}'; save(form)", ["device.test"]),
        ("def g(): return torch.cuda.is_available() and torch.backends.cudnn.is_available()", []),
        ("samples = torch.load(x.dataset_path)", []),
        ("m = ['a']\n    if x.is_cuda: m.append('b')\n    print(' '.join(m).format(x))", []),
        ("m = 'a'\n    if x.is_cuda: m += f'{x}'\n    print(m)", []),
        ("y = fused(x) if x.is_cuda else x + 1; print(y)", ["device.test"]),
        ("x.load_state_dict(torch.load(x.dataset_path))", ["device.load-location"]),
        ("weights = torch.load(x)", ["device.load-location"]),
    ],
)
def test_what_seldom_needs_a_change_is_not_shown(project, body, shown):
    findings = project.write({"a.py": f"import torch\ndef f(x):\n    {body}\n"}).findings(*INSPECT)
    assert [each["rule"] for each in findings if each["level"] != "note"] == shown


def test_an_assertion_in_an_extension_that_must_be_rewritten_is_a_note(project):
    build = "from torch.utils.cpp_extension import CUDAExtension\nCUDAExtension('e', ['a.cu'])\n"
    check = "void f(Tensor x) { TORCH_CHECK(x.is_cuda()); }"
    findings = project.write({"setup.py": build, "a.cu": check, "b.cu": check}).findings(*INSPECT)
    levels = {f["path"]: f["level"] for f in findings if f["rule"] == "native.device-check"}
    assert levels == {"a.cu": "note", "b.cu": "error"}


@pytest.mark.parametrize(("then", "level"), [("print('slow')", "note"), ("slow()", "warning")])
def test_a_capability_that_only_a_message_turns_on_is_a_note(project, then, level):
    source = f"import torch\nif torch.cuda.get_device_capability()[0] < 8:\n    {then}\n"
    findings = project.write({"a.py": source}).findings(*INSPECT)
    assert [each["level"] for each in findings if each["rule"] == "silent.capability"] == [level]


@pytest.mark.parametrize(
    ("settings", "level"), [("", "warning"), ("[areas]\nprogram = ['tests/']\n", "error")]
)
def test_a_kernel_that_only_the_tests_insist_on_stops_no_program(project, settings, level):
    files = {
        "obelisk-lint.toml": settings,
        "setup.py": "from torch.utils.cpp_extension import CUDAExtension\n"
        "CUDAExtension('ext', ['a.cu'])\n",
        "a.cu": "__global__ void k() {}\nvoid blur() { k<<<1, 1>>>(); }\n"
        'PYBIND11_MODULE(ext, m) { m.def("blur", &blur); }\n',
        "ops.py": "import ext\ndef fast(x):\n    return ext.blur(x)\n"
        "def blur(x, use_kernel):\n    return fast(x) if use_kernel else x.mean()\n",
        "tests/test_ops.py": "from ops import fast\ndef test_it():\n    fast(1)\n",
    }
    findings = project.write(files).findings(*INSPECT)
    assert [each["level"] for each in findings if each["rule"] == "native.kernel"] == [level]


def test_an_import_of_autocast_counts_where_it_is_used(project):
    files = {
        "a.py": "from torch.cuda.amp import autocast\n",
        "b.py": "from a import autocast\nwith autocast():\n    pass\n",
    }
    findings = project.write(files).findings(*INSPECT)
    assert [(f["path"], f["line"]) for f in findings if f["level"] != "note"] == [("b.py", 2)]


@pytest.mark.parametrize(
    ("test", "level"), [("x.device.type == 'cuda'", "note"), ("x.big", "error")]
)
def test_a_refusal_that_only_cuda_reaches_stops_nothing(project, test, level):
    source = f"import torch\ndef f(x):\n    if {test}:\n        assert torch.cuda.is_available()\n"
    findings = project.write({"a.py": source}).findings(*INSPECT)
    assert [each["level"] for each in findings if each["line"] == 4] == [level]


@pytest.mark.parametrize("use", ["make(GradScaler)", "class Own(GradScaler): pass"])
def test_an_import_stands_for_a_use_that_is_no_call(project, use):
    source = f"from torch.cuda.amp import GradScaler\n{use}\n"
    assert [each["level"] for each in project.write({"a.py": source}).findings(*INSPECT)] == [
        "warning"
    ]


def test_a_harmless_call_hides_no_crash_on_its_line(project):
    source = "import torch\nx.to(torch.device(f'cuda:{rank + torch.cuda.device_count()}'))\n"
    findings = project.write({"a.py": source}).findings(*INSPECT)
    assert {each["rule"]: each["level"] for each in findings} == {
        "device.string": "error",
        "device.namespace": "warning",
    }


def levels(project, code):
    project.write({"case.py": f"import logging, torch\ndef run(x, n):\n{indent(code, '    ')}\n"})
    return [each["level"] for each in project.findings(*INSPECT)]


@pytest.mark.parametrize(
    ("code", "level"),
    [
        ("print(torch.cuda.is_available())", "note"),
        ("print('on the card: ' + str(x.is_cuda))", "note"),
        ("print('{n} cards'.format(n=torch.cuda.device_count()))", "note"),
        ("logging.info('%d of %d' % (n, torch.cuda.device_count()))", "note"),
        ("cards = torch.cuda.device_count()\nprint(cards)\nx.split(n // cards)", "error"),
        ("return n % torch.cuda.device_count()", "error"),
        ("return n % (torch.cuda.device_count() or 1)", "warning"),
        ("return n % max(torch.cuda.device_count(), 1)", "warning"),
        ("return 'cuda%d' % torch.cuda.device_count()", "warning"),
        ("cards = torch.cuda.device_count()\nif x:\n    return n % cards", "warning"),
        ("cards = torch.cuda.device_count()\nprint(cards)\nreturn cards", "warning"),
        ("print(f'{torch.cuda.max_memory_allocated() / 1e9:.1f} GB')", "note"),
        ("print(n // int(torch.cuda.memory_allocated() / 1e6))", "warning"),
        ("print(n / torch.cuda.device_count())", "error"),
        ("return torch.cuda.memory_allocated()", "warning"),
        ("if x.device.type == 'npu':\n    print(torch.cuda.memory_allocated())", "error"),
        ("print(torch.cuda.memory_stats()['allocated_bytes.all.peak'])", "warning"),
        ("print(torch.cuda.memory_summary())", "error"),
        ("print(torch.cuda.get_device_name())", "error"),
    ],
)
def test_an_answer_that_is_only_printed_is_a_note(project, code, level):
    assert levels(project, code) == [level]


def test_an_answer_that_is_only_printed_is_still_ported(project):
    project.write({"case.py": "import torch\nprint(torch.cuda.device_count())\n"})
    project.run("migrate", ".", "--target", "npu", "--apply")
    assert "torch.npu.device_count()" in (project.root / "case.py").read_text()


@pytest.mark.parametrize(("after", "level"), [("", "note"), ("x.to(name)", "error")])
def test_a_string_that_is_used_only_behind_the_choice_follows_it(project, after, level):
    choice = "torch.device(name) if torch.cuda.is_available() else torch.device('cpu')"
    assert levels(project, f"name = f'cuda:{{n}}'\nx.to({choice})\n{after}") == [level, "error"]


@pytest.mark.parametrize(
    ("code", "level"),
    [
        ("return x.device == torch.device('cuda')", "warning"),
        ("card = torch.device('cuda')\nreturn x if x.device == card else x.to(card)", "error"),
        ("assert x.device == torch.device('cuda')", "error"),
        ("assert x.device.type == 'cuda' and n", "error"),
        ("assert 'cuda' in str(x.device)", "error"),
        ("if n not in ('cpu', 'cuda'):\n    raise ValueError", "warning"),
        ("assert torch.distributed.get_backend() == 'nccl'", "error"),
        ("if torch.distributed.get_backend() == 'nccl':\n    x = x.half()\nreturn x", "warning"),
        ("if x.device.type != 'cuda':\n    raise ValueError", "error"),
        ("if x.device.type == 'cuda':\n    x = x.half()\nreturn x", "warning"),
    ],
)
def test_a_comparison_with_cuda_is_an_error_only_if_it_stops_the_program(project, code, level):
    assert levels(project, code) == [level]


@pytest.mark.parametrize(
    ("code", "level"),
    [
        ("return torch.load(n)[0].transpose(0, 1).numpy()", "note"),
        ("return torch.load(n).cpu().numpy()", "warning"),
        ("return torch.load(n).numpy(force=True)", "warning"),
        ("saved = torch.load(n)\nx.load_state_dict(saved[0])\nsaved[1].numpy()", "warning"),
    ],
)
def test_a_file_whose_tensors_go_straight_to_numpy_was_saved_from_the_cpu(project, code, level):
    assert levels(project, code) == [level]


@pytest.mark.parametrize(
    ("more", "is_complex"),
    [("", False), (", return_complex=True", True), (", return_complex=n", True), (", **n", True)],
)
def test_a_transform_written_for_an_older_pytorch_is_not_complex(project, more, is_complex):
    project.write(
        {"a.py": f"import torch\ndef f(x, n):\n    torch.stft(x.float(), 8{more}).pow(2)"}
    )
    sites = [each for each in project.graph("a.py").sites if each.api == "torch.Tensor.pow"]
    assert {each.dtype for each in sites} == {"complex64" if is_complex else None}


@pytest.mark.parametrize("target", ["musa", "npu", "xpu", "mps", "hpu", "mlu"])
def test_a_typed_tensor_is_counted_as_rewritten_only_where_it_is(project, target):
    project.write({"a.py": "import torch\ntorch.cuda.FloatTensor(3)\n"})
    before, after = (project.report(c, ".", "--target", target) for c in ("inspect", "migrate"))
    assert before["summary"]["by_hand"] == after["summary"]["by_hand"]


@pytest.mark.parametrize(
    ("line", "level"),
    [
        ("is_half = isinstance(x, (torch.HalfTensor, torch.cuda.HalfTensor))", "warning"),
        ("is_half = torch.cuda.HalfTensor in x", "warning"),
        ("assert isinstance(x, torch.cuda.HalfTensor)", "error"),
        ("x.type(torch.cuda.HalfTensor)", "error"),
    ],
)
def test_a_typed_tensor_that_is_only_tested_raises_nothing(project, line, level):
    project.write({"a.py": f"import torch\ndef f(x):\n    {line}\n"})
    (found,) = project.findings("inspect", ".", "--target", "musa")
    assert (found["rule"], found["level"]) == ("device.typed-tensor", level)


def test_a_notebook_that_only_shows_the_cards_loses_nothing(project):
    lines = [
        "!nvidia-smi",
        "cards = !nvidia-smi -L",
        "import subprocess; subprocess.run(['nvidia-smi'])",
    ]
    cells = [{"cell_type": "code", "source": line} for line in lines]
    project.write({"a.ipynb": json.dumps({"nbformat": 4, "cells": cells}, indent=1)})
    found = project.findings("inspect", ".", "--target", "musa")
    assert [each["level"] for each in found] == ["note", "warning", "warning"]


def graver(project, card):
    found = project.findings("check", ".", "--card", card)
    return [each for each in found if each["level"] != "note" and each["rule"].startswith("card.")]


def test_one_activation_of_many_is_one_warning(project):
    source = """
        import torch.nn.functional as F
        def pick(name):
            if name == "relu":
                return F.relu
            return F.gelu if name == "gelu" else F.selu
        def block(settings, x):
            activation = pick(settings.activation)
            x = activation(x)
            x = activation(x + 1)
            x = activation(x + 2)
            return F.selu(x)
    """
    project.write({"a.py": textwrap.dedent(source).lstrip()})
    found = [(f["line"], f["level"], len(f["related"])) for f in graver(project, "musa")]
    assert sorted(found) == [(8, "warning", 2), (11, "error", 0)]


def test_a_missing_dtype_is_reported_once_a_line(project):
    source = (
        "import torch\ndef f(a: torch.Tensor):\n    b = a.double() + a.double()\n    a.double()\n"
    )
    project.write({"a.py": source})
    assert [each["line"] for each in graver(project, "mps")] == [3, 4]


def test_transforms_in_a_data_loader_need_no_card(project):
    source = """
        import torch
        from torchvision.transforms import RandomResizedCrop, functional as F
        def augment(frames):
            clip = torch.stack([F.to_tensor(frame) for frame in frames])
            box = RandomResizedCrop.get_params(clip, (0.8, 1), (0.9, 1.1))
            return F.resized_crop(clip, *box, [8, 8])
        class Clips(torch.utils.data.Dataset):
            def __getitem__(self, index):
                return F.resize(torch.stack(self.frames[index]), [8, 8])
        def loss(generated: torch.Tensor):
            return F.resize(generated, [8, 8])
    """
    project.write({"a.py": textwrap.dedent(source).lstrip()})
    assert [each["line"] for each in graver(project, "mps")] == [11]


def test_a_librarys_own_float64_is_only_a_possible_fallback(project):
    source = (
        "from diffusers import CogVideoXPipeline\nCogVideoXPipeline.from_pretrained('a')('b')\n"
    )
    project.write({"a.py": source})
    assert graver(project, "musa") == []
    hidden = project.findings("check", ".", "--card", "musa", "--min-confidence", "possible")
    assert "card.cpu-fallback" in {each["rule"] for each in hidden}


def test_a_callers_float64_is_only_a_possible_fallback(project):
    source = """
        import torch
        def scaled(x: torch.Tensor):
            return x / 3
        def check(x: torch.Tensor):
            return scaled(x.double()), x.double() / 3
    """
    project.write({"a.py": textwrap.dedent(source).lstrip()})
    assert [(f["line"], f["rule"]) for f in graver(project, "musa")] == [(5, "card.cpu-fallback")]


def test_a_module_that_is_gone_is_reported_where_it_is_imported(project):
    source = "from torch._six import string_classes\nstring_classes.mro()\n"
    project.write({"a.py": source})
    assert [(f["line"], f["rule"]) for f in graver(project, "xpu")] == [(1, "card.missing-api")]


def test_an_import_in_one_function_does_not_speak_for_another(project):
    source = (
        "import torch\ndef f():\n    from torch import solve\ndef g(a):\n    torch.solve(a, a)\n"
    )
    project.write({"a.py": source})
    assert [each["line"] for each in graver(project, "xpu")] == [3, 5]


@pytest.mark.parametrize(
    "line", ["assert torch.cuda.device_count()", "assert torch.cuda.device_count() > 0"]
)
def test_a_count_of_cards_that_stops_the_program_is_an_error(project, line):
    project.write({"a.py": f"import torch\n{line}\n"})
    assert [f["level"] for f in project.findings("inspect", ".", "--target", "musa")] == ["error"]


def test_a_string_set_under_try_is_not_said_to_be_caught_where_it_is_used(project):
    chosen = "try:\n    import foo\n    device = 'cuda'\nexcept Exception:\n    device = 'cpu'\n"
    project.write({"a.py": f"import torch\n{chosen}torch.zeros(3).to(device)\n"})
    (found,) = project.findings("inspect", ".", "--target", "musa")
    assert found["message"].endswith("in a `try` block that may hide the error.")


def test_a_file_that_is_written_around_tensorrt_is_so_wherever_it_is_imported(project):
    engine = "import tensorrt, torch\ndef allocate():\n    return torch.zeros(1).cuda()\n"
    project.write(
        {"engine.py": engine, "main.py": "def run(fast):\n    if fast:\n        import engine\n"}
    )
    assert {f["level"] for f in project.findings(*INSPECT)} == {"note"}


@pytest.mark.parametrize(
    ("line", "effect"),
    [
        ("assert args.device == 'cuda'", "stops here if it is told to use that device."),
        ("if args.device not in ('cpu', 'cuda'): raise ValueError", "told to use that device."),
        ("assert torch.ones(1).device.type == 'cuda'", "the program stops here."),
        ("if args.device == 'cuda': warm_up()", "the code written for the GPU is skipped."),
    ],
)
def test_a_test_for_cuda_says_what_follows_from_it(project, line, effect):
    (found,) = project.write({"a.py": f"import torch\n{line}\n"}).findings(*INSPECT)
    assert found["message"].endswith(effect)


@pytest.mark.parametrize(
    ("body", "confidence"),
    [
        ("torch.save(x, path); torch.load(path)", "possible"),
        ("torch.jit.save(x, f=path); torch.jit.load(path)", "possible"),
        ("torch.save(x, f'{path}/{x.rank}.pt'); torch.load(f'{path}/{x.other}.pt')", "certain"),
        ("torch.save(x, path % len(x)); [torch.load(path % i) for i in range(2)]", "possible"),
        ("x.net.train(); x.backward(); x.net.load_state_dict(torch.load(path))", "possible"),
        ("x.net.train(); x.backward(); x.teacher.load_state_dict(torch.load(path))", "certain"),
        ("x.net.train(); x.net.load_state_dict(torch.load(path)); x.backward()", "certain"),
        ("if x.on: x.train(); x.backward()\n    x.load_state_dict(torch.load(path))", "certain"),
        ("if x: torch.save(x, path)\n    if x: torch.load(path)", "possible"),
        ("if x.is_new: torch.save(x, path)\n    torch.load(path)", "certain"),
        ("x.train(); x.backward(); x.features = torch.load(path)", "certain"),
        ("torch.load(path); torch.save(x, path)", "certain"),
        ("torch.save(x, path + '.old'); torch.load(path)", "certain"),
        ("x.save(x, path); torch.load(path)", "certain"),
        ("torch.save(x, path) if x else torch.load(path)", "certain"),
    ],
)
def test_a_file_that_the_same_run_saved_is_unlikely_to_hold_cuda_tensors(project, body, confidence):
    project.write({"a.py": f"import torch\ndef f(x, path):\n    {body}\n"})
    found = project.findings("inspect", ".", "--target", "xpu", "--min-confidence", "possible")
    assert [each["confidence"] for each in found] == [confidence]


def test_the_float64_of_a_function_falls_back_once(project):
    entries = (
        f'[[operator]]\nname = "{name}"\nstatus = "cpu-fallback"\ndtypes = ["float64"]\n'
        for name in ("cos", "sin")
    )
    body = "    x = x.double()\n    y = torch.cos(x)\n    return torch.sin(y)\n"
    project.write({"a.py": f"import torch\ndef f(x):\n{body}def g(x):\n{body}"})
    project.write({"c.toml": 'name = "c"\nbase = "cuda"\n' + "".join(entries)})
    found = project.findings("check", "a.py", "--card", "c.toml")
    assert [each["level"] for each in found] == ["warning", "note", "warning", "note"]


def test_not_all_that_has_an_stft_is_a_tensor(project):
    card = 'name = "c"\nbase = "cuda"\n[[operator]]\nname = "_fft_r2c"\nstatus = "missing"\n'
    source = "import torch\ndef f(filters, y):\n    return filters.stft(y).T\n"
    project.write(
        {"a.py": f"{source}torch.ones(64).stft(16, return_complex=True).to(d)\n", "c.toml": card}
    )
    assert [each["line"] for each in project.findings("check", "a.py", "--card", "c.toml")] == [4]
