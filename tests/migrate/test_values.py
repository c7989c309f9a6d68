"""Values that cross files, and the check that a port makes of itself."""

from tests.migrate.test_rewrites import reasons

TRAIN = """
    import argparse, torch, yaml
    parser = argparse.ArgumentParser()
    parser.add_argument("--where", choices=["cuda", "cpu"])
    torch.ones(1).to(parser.parse_args().where)
    torch.ones(1).to(yaml.safe_load(open("run.yaml"))["device"])
"""
FILES = {
    "train.py": TRAIN,
    "run.sh": "python train.py --where cuda\nffmpeg -hwaccel cuda -i a.mp4\n",
    "run.yaml": "device: cuda\n",
}
CHOOSER = 'import torch\nkind = "mps" if torch.backends.mps.is_available() else "cpu"\n'


def text(project, name):
    return (project.root / name).read_text()


def test_scripts_and_settings_change_with_the_program(project):
    report = project.write(FILES).report("migrate", ".", "--target", "npu", "--apply")
    assert text(project, "run.sh") == FILES["run.sh"].replace("where cuda", "where npu")
    assert text(project, "run.yaml") == "device: npu\n"
    assert 'choices=["npu", "cpu"]' in text(project, "train.py")
    assert report["port"]["keeps_cuda"] == ""


def test_they_stay_where_cuda_is_kept(project):
    project.write(FILES | {"pick.py": CHOOSER})
    report = project.report("migrate", ".", "--target", "npu", "--apply")
    assert [text(project, name) for name in ("run.sh", "run.yaml")] == list(FILES.values())[1:]
    assert 'choices=["cuda", "npu", "cpu"]' in text(project, "train.py")
    assert reasons(report).count("setting") == 2
    assert "pick.py" in report["port"]["keeps_cuda"]


def test_a_scripts_test_holds_nothing_back_where_cuda_is_kept(project):
    script = 'D="$1"\nif [ "$D" == "cuda" ]; then N=8; fi\npython train.py --where "$D"\n'
    project.write({"train.py": TRAIN, "run.sh": script, "pick.py": CHOOSER})
    report = project.report("migrate", ".", "--target", "npu", "--apply")
    assert 'choices=["cuda", "npu", "cpu"]' in text(project, "train.py")
    assert (text(project, "run.sh"), reasons(report)) == (script, ["script-test"])


def test_a_value_with_a_place_in_a_file_that_is_not_named_stays(project):
    report = project.write(FILES).report("migrate", "train.py", "--target", "npu")
    assert (report["port"]["changes"], reasons(report)) == ([], ["elsewhere"])


def test_a_held_value_is_listed_once_with_its_places(project):
    project.write(
        {
            "a.py": 'KIND = "cuda"\n',
            "b.py": """
                import torch
                from a import KIND
                torch.ones(1, device=KIND)
                is_fast = KIND == "cuda"
                open(KIND + ".log")
            """,
        }
    )
    report = project.report("migrate", ".", "--target", "musa")
    assert reasons(report) == ["file-name", "listed-elsewhere"]
    finding = report["findings"][0]
    assert (finding["path"], finding["cause"].rpartition(": ")[2]) == ("a.py", "file-name")
    assert {(each["path"], each["line"]) for each in finding["related"]} >= {
        ("b.py", 4),
        ("b.py", 5),
    }


def test_a_test_is_taken_back_if_it_opens_the_way_to_an_error(project):
    project.write(
        {
            "fast.py": "import torch\ndef mark():\n    torch.cuda.nvtx.range_push('step')\n",
            "other.py": "from fast import mark\ndef f(x):\n    if x.is_cuda:\n        mark()\n",
            "main.py": """
                import torch, fast
                x = torch.ones(1).cuda()
                if torch.cuda.is_available():
                    fast.mark()
            """,
        }
    )
    report = project.report("migrate", ".", "--target", "musa", "--apply")
    assert "if torch.cuda.is_available():" in text(project, "main.py")
    assert "x.is_cuda" in text(project, "other.py")
    assert ".musa()" in text(project, "main.py")
    assert "new-error" in reasons(report)
    assert not [each for each in report["findings"] if each["level"] == "error"]


def test_a_value_among_too_many_keys_is_left_whole_and_listed(project):
    sections = "".join(f'    "s{n}": {{"k{n}": "cuda"}},\n' for n in range(12))
    program = f"import torch\nTABLE = {{\n{sections}}}\n"
    program += 'last = TABLE["s11"]["k11"]\ntorch.ones(1).to(last)\nis_fast = last == "cuda"\n'
    report = project.write({"a.py": program}).report("migrate", ".", "--target", "npu")
    assert report["port"]["changes"] == []
    (listed,) = (each for each in report["findings"] if each["cause"].endswith("crowded"))
    assert {14, 18} <= {place["line"] for place in (listed, *listed["related"])}


def test_a_call_in_a_file_that_names_no_backend_is_listed_if_it_leaves_the_target_off(project):
    picker = """
        import torch
        class Picker:
            def __init__(self, brave=False):
                self.brave = brave
            def pick(self):
                if torch.cuda.is_available():
                    return "cuda"
                return "mps" if self.brave and torch.backends.mps.is_available() else "cpu"
    """
    main = "import torch, picker\nfor each in picker.Picker(True), picker.Picker():\n"
    project.write({"picker.py": picker, "main.py": f"{main}    torch.ones(1).to(each.pick())\n"})
    report = project.report("migrate", ".", "--target", "mps")
    (listed,) = (each for each in report["findings"] if each["level"] != "note")
    assert (listed["path"], listed["line"], listed["column"]) == ("main.py", 2, 34)
    assert (listed["rule"], report["port"]["changes"]) == ("migrate.no-branch", [])
    assert "`brave`" in listed["advice"]


def test_a_setting_called_accelerator_is_a_device_in_a_project_without_lightning(project):
    program = (
        'import torch, yaml\ntorch.ones(1).to(yaml.safe_load(open("a.yaml"))["accelerator"])\n'
    )
    project.write({"a.py": program, "a.yaml": "accelerator: cuda\n"})
    changes = project.report("migrate", ".", "--target", "npu")["port"]["changes"]
    assert [(each["path"], each["new"]) for each in changes] == [("a.yaml", "npu")]
    project.write({"b.py": "import lightning\n"})
    assert reasons(project.report("migrate", ".", "--target", "npu")) == ["lightning"]
