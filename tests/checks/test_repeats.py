"""Findings that say the same thing many times over become one."""

import json

import pytest

SETTINGS = {f"configs/{name}.yaml": "device: cuda\n" for name in "abcd"}
INSPECT = ("inspect", ".", "--target", "npu")
NOISE = "import torch\ntorch.manual_seed(0)\n" + "torch.randn(2, device=device)\n" * 3


def paths(finding):
    return [each["path"] for each in (finding, *finding["related"])]


def test_settings_that_repeat_a_cause_are_one_finding(project):
    report = project.write({**SETTINGS, "configs/e.yaml": "backend: nccl\n"}).report(*INSPECT)
    assert list(map(paths, report["findings"])) == [list(SETTINGS), ["configs/e.yaml"]]
    assert report["summary"]["automatic"] == 5


def test_scripts_are_folded_too_and_the_text_counts_each_site(project):
    project.write({f"{name}.sh": "export CUDA_VISIBLE_DEVICES=1\n" for name in "abc"})
    assert list(map(paths, project.findings(*INSPECT))) == [["a.sh", "b.sh", "c.sh"]]
    assert "(3 sites)" in project.run(*INSPECT).out


def test_sarif_has_each_repeat_and_its_fix(project):
    sarif = json.loads(project.write(SETTINGS).run(*INSPECT, "--format", "sarif").out)
    (result,) = sarif["runs"][0]["results"]
    changed = [each["artifactLocation"]["uri"] for each in result["fixes"][0]["artifactChanges"]]
    assert len(result["relatedLocations"]) == 3
    assert changed == list(SETTINGS)


def test_each_repeat_is_ported(project):
    project.write(SETTINGS).run("migrate", ".", "--target", "npu", "--apply")
    assert {(project.root / name).read_text() for name in SETTINGS} == {"device: npu\n"}


def test_a_baseline_goes_by_each_repeat(project):
    project.write(SETTINGS).run(*INSPECT, "--baseline", "known.json", "--update-baseline")
    project.write({"configs/new.yaml": "device: cuda\n"})
    (new,) = project.findings(*INSPECT, "--baseline", "known.json")
    assert paths(new) == ["configs/new.yaml"]


def test_noise_is_one_warning_for_a_file_and_one_note_for_all_tests(project):
    project.write({"train.py": NOISE, **{f"tests/test_{name}.py": NOISE for name in "ab"}})
    found = project.findings("check", ".", "--card", "s4000")
    drawn = [(f["level"], len(paths(f))) for f in found if f["rule"] == "numerics.random-stream"]
    assert drawn == [("note", 6), ("warning", 3)]


def test_the_libraries_that_came_with_pytorch_are_one_finding(project):
    names = "nvidia-cublas-cu12", "nvidia-cudnn-cu12", "nvidia-nccl-cu12", "flash-attn"
    project.write({"requirements.txt": "\n".join(names)})
    assert [len(paths(each)) for each in project.findings(*INSPECT)] == [3, 1]


def test_a_projects_calls_that_only_do_nothing_are_one_finding(project):
    source = "import torch\ntorch.cuda.empty_cache()\ncards = torch.cuda.device_count()\n"
    project.write({f"{name}.py": source for name in "abc"})
    found = project.findings("inspect", ".", "--target", "musa")
    assert [(each["path"], each["line"], len(each.get("related", ()))) for each in found] == [
        ("a.py", 2, 2),
        ("a.py", 3, 0),
        ("b.py", 3, 0),
        ("c.py", 3, 0),
    ]


@pytest.mark.parametrize(("target", "places"), [("mps", [3]), ("xpu", [1, 1, 1])])
def test_choices_of_a_card_are_one_finding_where_there_is_one_device(project, target, places):
    project.write({f"{name}.py": "import torch\ntorch.cuda.set_device(rank)\n" for name in "abc"})
    report = project.report("inspect", ".", "--target", target)
    assert [len(paths(each)) for each in report["findings"]] == places
    assert {each["level"] for each in report["findings"]} == {"error"}


def test_a_figure_of_memory_that_is_tested_keeps_its_own_finding(project):
    shown = "figures.append(torch.cuda.memory_allocated())\n" * 3
    waiting = "while torch.cuda.memory_allocated() < 8e9:\n    pass\n"
    project.write({"a.py": f"import torch\n{shown}{waiting}"})
    assert [f["line"] for f in project.findings("inspect", ".", "--target", "musa")] == [2, 5]


@pytest.mark.parametrize(
    ("target", "name", "line"),
    [
        ("musa", "a.cpp", "void f{0}(at::Tensor x) {{ TORCH_CHECK(x.is_cuda()); }}"),
        ("npu", "requirements.txt", "package{0}==1.0+cu118"),
        ("npu", "a.py", "if x{0}.is_cuda:\n    torch.cuda.synchronize()"),
        ("mps", "a.py", "x{0} = torch.cuda.current_device()"),
        ("mps", "a.py", "torch.distributed.init_process_group('nccl', rank={0})"),
    ],
)
def test_three_places_that_one_decision_settles_are_one_finding(project, target, name, line):
    head = "import torch\n" if name == "a.py" else ""
    project.write({name: head + "".join(f"{line.format(each)}\n" for each in range(3))})
    found = project.findings("inspect", ".", "--target", target)
    assert [paths(each) for each in found if each["level"] != "note"] == [[name] * 3]
