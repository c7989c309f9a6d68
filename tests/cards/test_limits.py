"""A card's limits, held against the source and against a trace."""

import json
import shutil
from pathlib import Path

import pytest

from obelisk_lint.cards import load_card
from obelisk_lint.cards.conditions import Expanded, TensorDType
from obelisk_lint.cards.diff import differences
from obelisk_lint.cards.obl import render_card, to_document
from obelisk_lint.checks.operands import operands_of
from obelisk_lint.checks.traced_calls import judge_calls
from obelisk_lint.errors import ObeliskError
from obelisk_lint.traces import TracedCall, TracedTensor

FIXTURES = Path(__file__).parents[2] / "fixtures" / "cards"
LIMITS = str(FIXTURES / "limits.toml")
HEAD = "import torch\nimport torch.nn.functional as F\n\n\ndef f(x: torch.Tensor, n):\n    return "
EXPANDED = '{ kind = "expanded" }'
NINE = "1, 2, 1, 2, 1, 2, 1, 2, n"


def findings(project, code, *options, card=LIMITS):
    project.write({"model.py": f"{HEAD}{code}\n"})
    return project.findings("check", "model.py", "--card", card, "--select", "card", *options)


@pytest.mark.parametrize(
    ("code", "level"),
    [
        (f"x.view({NINE}).cumsum(0)", "error"),
        (f"x.view({NINE})[0].cumsum(0)", None),
        ("x.cumsum(0)", None),  # a crash shows itself
        ("x.t().erf()", "error"),
        ("torch.erf(x.transpose(1, 2).float())", "error"),
        ("x.erf()", "warning"),
        ("x.t().t().erf()", "warning"),
        ("x.t().contiguous().erf()", None),
        ("x.new_ones(4, 4).erf()", None),
        ("F.adaptive_max_pool2d(x.view(n, 3, 8, 8), 3)", "error"),
        ("F.adaptive_max_pool2d(x.view(n, 3, 9, 8), (3, 3))", "error"),
        ("F.adaptive_max_pool2d(x.view(n, 3, 9, 8), (3, 4))", None),
        ("F.adaptive_max_pool2d(x, output_size=3)", "warning"),
        ("F.adaptive_max_pool2d(x, n)", "warning"),
        ("F.adaptive_max_pool2d(x, 1)", None),
        ("torch.nn.AdaptiveMaxPool2d((1, 1))(x)", None),
        ("torch.nn.AdaptiveMaxPool2d(7)(x)", "warning"),
        ("x.topk(17)", "error"),
        ("torch.topk(x, k=50)", "error"),
        ("x.topk(16)", None),
        ("x.topk(n)", None),
        ("x.view(n, 101).half().sinh()", "error"),
        ("x.view(101, 100).half().sinh()", None),
        ("x.view(n, 101).float().sinh()", None),
        ("x.half().sinh()", None),  # ordinary sizes stay clear of a limit
        ("F.hardshrink(x)", "error"),
        ("F.hardshrink(x, 0.25)", None),
        ("F.hardshrink(x, **n)", None),
        ("x.bfloat16().cosh()", "warning"),
        ("x.half().cosh()", None),
    ],
)
def test_the_level_follows_what_the_source_shows(project, code, level):
    assert {each["level"] for each in findings(project, code)} == ({level} if level else set())


def test_a_finding_states_its_condition(project):
    (sure,) = findings(project, f"x.view({NINE}).cumsum(0)")
    assert "fails on limits because a tensor has more than 8 dimensions" in sure["message"]
    assert sure["remedy"] == "none"
    (open_,) = findings(project, "x.erf()")
    assert "if the input is not contiguous. The source does not show" in open_["message"]
    (weak,) = findings(project, "x.bfloat16().cosh()")
    assert "may fail on limits for bfloat16. The evidence for this is weak." in weak["message"]
    (rare,) = findings(project, "x.half().sinh()", "--min-confidence", "possible")
    assert "if the input has more than 100 elements along axis -1" in rare["message"]


@pytest.mark.parametrize(
    ("code", "confidence"),
    [
        ("torch.nn.LayerNorm(4)(x)", None),  # a layer makes its own weight
        ("F.layer_norm(x, [4])", None),
        ("F.layer_norm(x, [4], n)", "possible"),
        ("F.layer_norm(x, [4, 4], x.T)", "certain"),
        ("F.layer_norm(x, [4, 4], weight=x.T)", "certain"),
        ("F.layer_norm(x.T, [4, 4], x.new_ones(4, 4))", None),
        ("torch.nn.Softplus()(x)", "possible"),
        ("F.softplus(x)", "certain"),
        ("F.softplus(x + 1)", "possible"),
        ("F.softplus((x + 1).t())", "certain"),
        ("torch.nn.MultiheadAttention(4, 2)(x, x, x, attn_mask=x)", None),
        ("torch.baddbmm(x, x, x, beta=n)", "certain"),
    ],
)
def test_ordinary_layers_draw_no_warning_of_what_only_may_hold(project, code, confidence):
    entries = {
        "native_layer_norm": '{ kind = "noncontiguous", of = "weight" }',
        "softplus": '{ kind = "noncontiguous" }',
        "baddbmm": '{ kind = "argument", name = "beta", among = [0], default = 1 }',
    }
    rows = (f'{{ name = "{n}", status = "wrong", when = [{c}] }}' for n, c in entries.items())
    project.write({"card.toml": f'base = "cuda"\noperator = [{", ".join(rows)}]'})
    found = findings(project, code, "--min-confidence", "possible", card="card.toml")
    assert {each["confidence"] for each in found} == {confidence} - {None}


def test_one_fault_of_both_passes_is_one_finding(project):
    when = '[{ kind = "noncontiguous" }]'
    rows = (f'{{ name = "{n}", status = "wrong", when = {when} }}' for n in ("sinh", "cosh"))
    project.write({"card.toml": f'base = "cuda"\noperator = [{", ".join(rows)}]'})
    (found,) = findings(project, "x.t().sinh()", card="card.toml")
    assert found["phase"] == "forward"
    assert "The same goes for cosh in its backward pass." in found["message"]


def limited(project, name, when, code):
    """The phase of each finding that one limit gives."""
    entry = f'{{ name = "{name}", status = "missing", when = [{when}] }}'
    project.write({"card.toml": f'base = "cuda"\noperator = [{entry}]'})
    return [each["phase"] for each in findings(project, code, card="card.toml")]


@pytest.mark.parametrize(
    ("tensor", "is_met"),
    [
        ("x.new_ones(n, 2**3, 3)", True),
        ("x.new_ones(n, 2**3 + 1, 3)", False),
        ("x.new_ones(n, 4, 3)", False),
        ("x.new_ones(n, 9**9**9, 3)", False),
        ("x.new_ones(n, (rows := 6), rows)", True),
        ("x.new_ones(6, 2, 3).transpose(0, -2)", True),
        ("x.new_ones(2, 6, 3).transpose(0, 1)", False),
        ("x.new_ones(2, 3, 6).permute(1, 2, 0)", True),
        ("x.new_ones(6, 2, 3).movedim(0, 1)", True),
        ("x.new_ones(2, 3, 6).mT", True),
        ("x.new_ones(36).view(2, -1, 3)", True),
        ("x.view(2, -1, 3)", False),
        ("x.new_ones(6, 1).expand(2, -1, 3)", True),
    ],
)
def test_a_size_is_worked_out(project, tensor, is_met):
    when = '{ kind = "size", axis = -2, above = 4, at_most = 8 }'
    assert len(limited(project, "erf", when, f"{tensor}.erf()")) == is_met


@pytest.mark.parametrize(("dim", "is_met"), [("1", True), ("-1", True), ("0", False), ("n", False)])
def test_an_argument_may_name_the_axis(project, dim, is_met):
    when = '{ kind = "size", axis = "dim", above = 4 }'
    assert len(limited(project, "cumsum", when, f"x.new_ones(2, 5).cumsum({dim})")) == is_met


def test_an_axis_of_one_element_moves_without_changing_the_strides(project):
    assert findings(project, "x.new_ones(2, 1, 3).transpose(0, 1).erf()") == []


@pytest.mark.parametrize(
    ("code", "phases"),
    [
        ("torch.mm(x.expand(4, n), x)", ["forward"]),
        ("torch.mm(x, x.as_strided((4, 4), (0, 1)))", ["forward"]),
        ("torch.mm(x.as_strided((4, 4), (4, 1)), x)", []),
        ("torch.mm(x.new_ones(4, 4).expand(4, -1), x)", []),
        ("torch.mm(x.expand(4, n).contiguous(), x)", []),
        ("torch.mm(x.expand(4, n).clone(), x)", []),
        ("(torch.mm(x, x) + n).flatten().sum()", ["backward"]),
        ("torch.mm(x, x).sin().sum()", []),
        ("torch.mm(x, x).mean()", []),
    ],
)
def test_a_stride_of_zero_is_followed(project, code, phases):
    never = '{ kind = "size", above = 999999 }'  # an open limit does not hide one that is met
    rows = (f'{{ name = "mm", status = "wrong", when = [{c}] }}' for c in (never, EXPANDED))
    project.write({"card.toml": f'base = "cuda"\noperator = [{", ".join(rows)}]'})
    assert [each["phase"] for each in findings(project, code, card="card.toml")] == phases


@pytest.mark.parametrize(
    ("code", "is_met"),
    [
        ("torch.cat([x.float(), x.cfloat()])", True),
        ("torch.stack((x.cos(), x.sin() * 1j))", True),
        ("torch.stack((x.cos() + 0j, x.sin() * 1j))", False),
        ("torch.cat([n, x * 1j])", False),
        ("torch.cat([x.float(), x.float()])", False),
    ],
)
def test_the_tensors_of_a_list_have_their_own_dtypes(project, code, is_met):
    holds = '{{ kind = "dtype", of = "tensors", among = ["{}"] }}'.format
    when = f"{holds('float32')}, {holds('complex64')}"
    assert len(limited(project, "cat", when, code)) == is_met


@pytest.mark.parametrize(
    ("code", "is_met"),
    [
        ("x.atan2(x.int())", True),
        ("torch.atan2(n, other=x.int())", True),
        ("x.int().atan2(x)", False),
    ],
)
def test_a_second_operand_has_its_own_dtype(project, code, is_met):
    when = '{ kind = "dtype", of = "other", among = ["int32"] }'
    assert len(limited(project, "atan2", when, code)) == is_met


@pytest.mark.parametrize(
    "tensor",
    [
        "x.view(n, n, n, n).unbind(0)[1]",
        "x.view(n, n, n).chunk(2)[0]",
        "x.view(n, n, n) @ x.view(n, n)",
    ],
)
def test_a_second_operand_has_its_own_rank(project, tensor):
    when = '{{ kind = "rank", of = "other", among = [{}] }}'.format
    assert limited(project, "atan2", when(3), f"x.atan2({tensor})") == ["forward"]
    assert limited(project, "atan2", when(2), f"x.atan2({tensor})") == []


def test_a_vendors_kernel_has_the_limits_of_its_own_gradient(project):
    code = "F.linear(x.view(n, n, n, n, n), x)"
    (found,) = findings(project, code, card="mps")
    assert (found["phase"], found["operators"][-1]) == ("backward", "linear_backward")
    assert findings(project, code, "--inference", card="mps") == []


@pytest.mark.parametrize(
    ("code", "dtype"),
    [
        ("x.to(int).erf()", "int64"),
        ("x.to('cuda', float).erf()", "float64"),
        ("(x * 1j).erf()", "complex64"),
        ("torch.fft.rfft(n.signal).erf()", "complex64"),
    ],
)
def test_a_dtype_that_torch_does_not_spell(project, code, dtype):
    card = project.overlay(name="erf", status="missing", dtypes=[dtype])
    assert len(findings(project, code, card=card)) == 1
    assert findings(project, "torch.fft.rfft(x).abs().erf()", card=card) == []


@pytest.mark.parametrize(("audio", "count"), [("n.to('cuda')", 1), ("n", 0)])
def test_a_transform_runs_on_the_card_if_its_input_was_moved_there(project, audio, count):
    card = project.overlay(name="abs", status="missing", dtypes=["complex64"])
    transform = "torchaudio.transforms.Spectrogram()"
    project.write({"main.py": f"import torchaudio\ndef f(n):\n    {transform}({audio})\n"})
    assert len(project.findings("check", "main.py", "--card", card, "--select", "card")) == count


def test_a_traced_tensor_shows_its_strides_and_dtype():
    def operands(strides):
        return operands_of(
            TracedCall("aten::erf", {"self": TracedTensor("int32", (2, 1), strides)}, 1)
        )

    assert [Expanded().holds(operands(each)) for each in ((0, 1), (2, 0), None)] == [
        True,
        False,
        False,
    ]
    assert TensorDType("self", ("int32",)).holds(operands(None))


def test_the_first_tensor_answers_to_the_name_of_its_parameter(project):
    when = '[{ kind = "rank", of = "query", among = [3] }]'
    entry = f'{{ api = "F.scaled_dot_product_attention", status = "missing", when = {when} }}'
    project.write({"card.toml": f'base = "cuda"\noperator = [{entry}]'})
    attend = "F.scaled_dot_product_attention(x.view({}), x, x)".format
    assert len(findings(project, attend("n, n, 4"), card="card.toml")) == 1
    assert findings(project, attend("n, n, n, 4"), card="card.toml") == []


def test_a_gradient_that_only_a_broadcast_needs_is_no_error_of_its_dtype(project):
    card = project.overlay(name="sum", status="missing", dtypes=["complex64"])
    code = "x.to(torch.complex64) * n"
    assert findings(project, code, card=card) == []
    (found,) = findings(project, code, "--min-confidence", "possible", card=card)
    assert found["phase"] == "backward"


def test_an_integer_has_no_gradient(project):
    card = project.overlay(name="index_add", status="missing", dtypes=["int64", "float16"])
    pick = "x.{}().index_select(0, n)".format
    assert findings(project, pick("half"), card=card)
    project.write({"main.py": "from model import f\nf(load().long().cuda(), 1)\n"})
    options = ("--min-confidence", "possible")
    assert findings(project, "x.index_select(0, n)", *options, card=card) == []


@pytest.mark.parametrize(("dtype", "is_shown"), [("complex64", False), ("float16", True)])
def test_what_a_caller_passes_is_taken_to_be_trained_only_in_half_precision(
    project, dtype, is_shown
):
    card = project.overlay(name="index_add", status="missing", dtypes=[dtype])
    main = f"import torch\nfrom model import f\nf(torch.ones(2, dtype=torch.{dtype}).cuda(), 1)\n"
    project.write({"main.py": main, "pyproject.toml": ""})
    (found,) = findings(project, "x.index_select(0, n)", "--min-confidence", "possible", card=card)
    assert (found["confidence"] != "possible") == is_shown


def test_the_intermediates_of_a_composite_have_neither_its_dtype_nor_its_strides(project):
    card = project.overlay(name="equal", status="missing", dtypes=["complex64"])
    assert findings(project, "torch.equal(x.cfloat(), x.cfloat())", card=card)
    assert findings(project, "torch.istft(x.cfloat(), 8)", card=card) == []
    compared = "torch.isclose(x.t(), x), torch.allclose(x.t(), x)"
    assert findings(project, compared, card="mps-2.6") == []
    assert findings(project, "x.t().bitwise_or_(n)", card="mps-2.6")


def test_an_operator_that_gets_the_dtype_in_only_some_calls_is_spared(project):
    card = project.overlay(name="pow", status="missing", dtypes=["complex64"])
    assert findings(project, "torch.istft(x.cfloat(), 8)", card=card) == []


def test_strides_that_a_backward_pass_may_meet_are_only_possible(project):
    normalise = "F.batch_norm({}, n, n, training=True)".format
    assert findings(project, normalise("x.transpose(1, 2)"), card="mps")
    assert findings(project, normalise("x"), card="mps") == []


def test_a_signal_that_is_made_from_its_spectrum_is_real(project):
    card = project.overlay(name="erf", status="missing", dtypes=["complex64"])
    signal = "torch.istft(x.cfloat(), 8, window=x.float(){}).erf()".format
    assert findings(project, signal(", return_complex=True"), card=card)
    assert findings(project, signal(""), card=card) == []


def test_weak_evidence_of_a_dtype_is_not_held_against_an_inner_operator(project):
    assert findings(project, "x.cfloat().all()", card="npu")
    assert findings(project, "torch.allclose(x.cfloat(), x.cfloat())", card="npu") == []


def test_a_slow_gradient_of_a_complex_tensor_is_only_possible(project):
    card = project.overlay(name="sgn", status="cpu-fallback", dtypes=["complex64"])
    (found,) = findings(project, "x.cfloat().abs()", "--min-confidence", "possible", card=card)
    assert found["confidence"] == "possible"


def test_a_layer_that_is_given_the_real_part_does_not_run_in_complex(project):
    card = project.overlay(name="silu", status="missing", dtypes=["complex64"])
    main = "import torch\nfrom model import f\nf(torch.ones(2).cfloat().cuda(), 1)\n"
    project.write({"main.py": main, "pyproject.toml": ""})
    assert findings(project, "torch.nn.SiLU()(x)", card=card)
    assert findings(project, "torch.nn.SiLU()(x.real)", card=card) == []


def test_a_weak_limit_does_not_repeat_the_finding_of_its_dtype(project):
    (cast,) = findings(project, "x.double().roll(1)", card="npu")
    assert cast["cause"] == "float64"
    assert findings(project, "x.cfloat().roll(1)", card="npu")


@pytest.mark.parametrize(
    ("given", "is_reported"),
    [("torch.ones(2).cuda().double(), 1", False), ("torch.ones(2), torch.float64", True)],
)
def test_a_dtype_arrives_on_the_card_only_once(project, given, is_reported):
    main = f"import torch\nfrom model import f\nf({given})\n"
    project.write({"main.py": main, "pyproject.toml": ""})
    made = "torch.eye(2, dtype={}, device='cuda')".format
    assert bool(findings(project, f"{made('x.dtype')}, {made('n')}", card="hpu")) == is_reported


@pytest.mark.parametrize(
    ("sizes", "fails"), [("8, 8", False), ("2, 1", False), ("3, 3", True), ("8, 2", True)]
)
def test_mps_pools_to_a_multiple_of_the_input_too(project, sizes, fails):
    found = findings(project, f"F.adaptive_avg_pool2d(x.view(n, 3, {sizes}), 4)", card="mps")
    assert bool(found) == fails


def test_a_weak_limit_inside_a_library_is_only_possible(project):
    card = project.overlay(name="bmm", status="missing", weak=True)
    model = 'timm.create_model("swin_tiny_patch4_window7_224")'
    project.write({"main.py": f"import timm, torch\n{model}(torch.ones(1).cuda())\n"})
    check = ("check", "main.py", "--card", card, "--select", "card", "--min-confidence", "possible")
    assert {each["confidence"] for each in project.findings(*check)} == {"possible"}


def test_a_rank_comes_from_a_caller_in_another_file(project):
    main = f"import torch\nfrom model import f\nn = 2\nf(torch.ones({NINE}).cuda(), 1)\n"
    project.write({"main.py": main, "pyproject.toml": ""})
    assert [each["level"] for each in findings(project, "x.cumsum(0)")] == ["error"]


def test_the_report_counts_the_sites_where_a_dtype_would_decide(project):
    project.write({"model.py": f"{HEAD}x.cosh(), x.float().cosh(), x.tanh()\n"})
    check = ("check", "model.py", "--card", LIMITS)
    assert project.report(*check)["cards"][0]["coverage"]["untyped"] == 1
    assert "not known at 1 site where" in " ".join(project.run(*check).out.split())
    assert project.report(*check, "--dtype", "float32")["cards"][0]["coverage"]["untyped"] == 0


def test_a_declared_status_takes_the_place_of_a_limit(project):
    shutil.copy(LIMITS, project.root)
    card = project.overlay("limits.toml", name="erf", status="ok")
    assert findings(project, "x.t().erf()", card=card) == []
    assert len(findings(project, "x.topk(17)", card=card)) == 1


@pytest.mark.parametrize(
    ("operator", "arguments", "is_met"),
    [
        ("cumsum", {"self": TracedTensor("float32", (1,) * 9)}, True),
        ("cumsum", {"self": TracedTensor("float32", (1,) * 8)}, False),
        ("erf", {"self": TracedTensor("float32", (2, 3), (1, 2))}, True),
        ("erf_", {"self": TracedTensor("float32", (2, 3))}, False),
        ("topk", {"self": TracedTensor("float32", (50,)), "k": 20}, True),
        ("topk", {"self": TracedTensor("float32", (50,)), "k": 2}, False),
    ],
)
def test_a_traced_call_meets_a_limit_or_does_not(operator, arguments, is_met):
    (judged,) = judge_calls(
        [TracedCall(f"aten::{operator}", arguments, 1)], load_card(LIMITS), "2.13.0"
    )
    assert [fault.verdict.is_firm for fault in judged.faults] == [True] * is_met


@pytest.mark.parametrize(("values", "faults"), [("float32", 0), ("bool", 1)])
def test_the_mask_of_a_traced_call_does_not_select_its_kernel(values, faults):
    arguments = {"self": TracedTensor(values, (2,)), "mask": TracedTensor("bool", (2,))}
    call = TracedCall("aten::masked_select", arguments, 1)
    assert len(judge_calls([call], load_card("s4000"), "2.13.0")[0].faults) == faults


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ('when = [{ kind = "rang", above = 8 }]', "when: Invalid value 'rang'"),
        ('when = [{ kind = "rank" }]', "give either above or among"),
        ('when = [{ kind = "rank", above = "8" }]', r"Expected `int \| null`, got `str`"),
        ('when = [{ kind = "size", above = 8, dim = 1 }]', "unknown field `dim`"),
        ('when = [{ kind = "size" }]', "give above, at_most or both"),
        ('when = [{ kind = "dtype", of = "self", among = ["half"] }]', "Did you mean float16"),
        ('when = { kind = "noncontiguous" }', "Expected `array`"),
    ],
)
def test_a_bad_condition_is_named(tmp_path, entry, problem):
    path = tmp_path / "card.toml"
    path.write_text(f'base = "cuda"\n[[operator]]\nname = "erf"\nstatus = "wrong"\n{entry}\n')
    with pytest.raises(ObeliskError, match=problem):
        load_card(str(path))


def test_only_a_card_with_limits_takes_the_second_format():
    assert to_document(load_card(str(FIXTURES / "sample.obl")))["format"] == "obelisk-lint/1"
    path = FIXTURES / "limits.obl"
    assert json.loads(path.read_text())["format"] == "obelisk-lint/2"
    assert render_card(load_card(str(path))) == path.read_text()


def test_a_change_opens_beside_its_base_and_nowhere_else(tmp_path):
    card = load_card(str(FIXTURES / "change.obl"))
    assert "erf.out" in card.operator_limits
    assert "topk.values" not in card.operator_limits
    shutil.copy(FIXTURES / "change.obl", tmp_path)
    with pytest.raises(ObeliskError, match=r"is a change to .*limits\.obl, which is not there"):
        load_card(str(tmp_path / "change.obl"))


def test_a_limit_on_one_card_only_is_a_difference():
    found = differences(load_card("cuda"), load_card(LIMITS)).found
    notes = {each.name: (each.first.status, each.second.status, each.second.note) for each in found}
    assert notes["erf.out"] == ("ok", "wrong", "the input is not contiguous")
    assert "cosh.out" not in notes
    assert differences(load_card(LIMITS), load_card(LIMITS)).found == ()


def test_a_description_has_the_limits_and_says_how_much_is_known(project):
    described = project.report("cards", str(FIXTURES / "limits.obl"))
    assert (described["known"]["with_conditions"], described["known"]["known_faults"]) == (6, 1)
    text = project.run("cards", str(FIXTURES / "limits.obl")).out
    assert "wrong (published): where the input is not contiguous; fixed in 2.14\n    erf" in text
