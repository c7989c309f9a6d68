"""Where the numbers may come out differently. A card's failed probe turns a note into a warning."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache

from obelisk_lint.atlas.model import base_name
from obelisk_lint.base.resources import data_folder
from obelisk_lint.checks.cuda_uses import is_foreign, is_not_nvidia, mentions_of
from obelisk_lint.checks.exemptions import as_a_note, once_a_function
from obelisk_lint.checks.model import Evidence, Level
from obelisk_lint.checks.plugin import Context, Family, Handling, Hit
from obelisk_lint.semantic.model import Mention, Site
from obelisk_lint.source import Place

family = Family(data_folder("rules") / "numerics.toml")

_FLOAT64: dict[str, tuple[Level, str]] = {
    "raises": ("error", "{} has no float64, and raises TypeError"),
    "narrows": ("warning", "{} may silently make it float32, or raise"),
    "rounds": ("warning", "{} silently computes it in float32"),
    "varies": ("warning", "not all cards have it"),
    "partial": ("note", "on {} only some operators take it"),
}
_FLOAT8 = {
    "fnuz": "some {} cards multiply only the `fnuz` formats, whose bits and range differ",
    "none": "{} has no float8",
    "varies": "cards differ in which float8 formats they have, if any",
}
_DOUBLES = ("float64", "complex128")
_ACCUMULATING = frozenset(
    {"index_add", "scatter_add", "scatter_reduce", "index_reduce", "bincount"}
)
_SELECTING = frozenset({"sort", "topk", "kthvalue"})
_NORMAL = frozenset({"randn", "randn_like", "normal"})
_NORMALISING = frozenset({"native_layer_norm", "native_group_norm", "_fused_rms_norm"})
_PRODUCTS = frozenset({"mm", "bmm", "addmm", "baddbmm", "convolution"})
_SEEDING = ("manual_seed", "manual_seed_all")


@family.rule("numerics.float64")
@once_a_function
def float64(context: Context) -> Iterator[Hit]:
    card, backend = context.card, context.backend
    if backend.float64 not in _FLOAT64:
        return
    # A card that speaks of a dtype is the better witness, and has rules of its own.
    doubles = tuple(d for d in _DOUBLES if not (card and card.judge_dtypes(frozenset({d}))))
    level, effect = _FLOAT64[backend.float64]
    effect = effect.format(backend.title)
    for site in _arrivals(context, doubles):
        is_doubtful = backend.float64 == "varies" and not _is_surely_on_the_card(context, site)
        message = f"{site.api} puts {site.dtype} on the card: {effect}."
        yield Hit(site, message, level="note" if is_doubtful else level)
    for mention in mentions_of(context, "torch.set_default_dtype", "torch.set_default_tensor_type"):
        given = mention.arguments.get(0)
        spelled = [*given.names, *map(str, given.constants)] if given else []
        if any(name.endswith(("float64", "DoubleTensor")) for name in spelled):
            yield Hit(mention, f"This makes float64 the default: {effect}.", level=level)


@family.rule("numerics.bfloat16")
def bfloat16(context: Context) -> Iterator[Hit]:
    if context.backend.bfloat16 == "varies":
        for site in _arrivals(context, ("bfloat16",)):
            yield Hit(site, "Older cards lack bfloat16, or emulate it.")


@family.rule("numerics.float8")
@once_a_function
def float8(context: Context) -> Iterator[Hit]:
    if not is_not_nvidia(context):
        return
    named = [m for m in context.graph.mentions if m.name.startswith("torch.float8_")]
    backend, has_fnuz = context.backend, any(mention.name.endswith("fnuz") for mention in named)
    if has_fnuz and (context.target is None or backend.float8 == "fnuz"):
        return  # the file knows of both families of formats
    problem = _FLOAT8[backend.float8].format(backend.title)
    for mention in context.mentions:
        if mention in named and mention.is_operand:
            hit = Hit(
                mention, f"`{mention.name}` is hard-coded here, but {problem}.", api=mention.name
            )
            is_kept_for_cuda = context.target is None and not mention.guard.runs_as_written(None)
            yield as_a_note(hit, "Only CUDA takes this path.") if is_kept_for_cuda else hit


@family.rule("numerics.accumulation-order")
def accumulation_order(context: Context) -> Iterator[Hit]:
    def accumulates(site: Site) -> bool:
        is_exact = site.dtype is not None and "float" not in site.dtype
        if site.api.endswith("bincount"):
            return _has_argument(site, 1, "weights")
        puts = site.api.endswith(("index_put", "index_put_", ".put", ".put_"))
        return not is_exact and (
            _reaches(site, _ACCUMULATING) or (puts and _is_true(site, "accumulate"))
        )

    claim = "adds in whatever order the card's threads arrive, so its last digits vary"
    return _resting_on(context, "ord.atomics", accumulates, claim)


@family.rule("numerics.tie-breaking")
def tie_breaking(context: Context) -> Iterator[Hit]:
    def selects(site: Site) -> bool:
        name = site.api.rpartition(".")[2]
        return name in (*_SELECTING, "argsort") and not _is_true(site, "stable")

    claim = "may order equal values differently, and give other indices"
    return _resting_on(context, "sel.tie_breaking", selects, claim)


@family.rule(
    "numerics.random-stream",
    handling=Handling("file", {"test": "A test minds that only if it stores what it expects."}),
)
def random_stream(context: Context) -> Iterator[Hit]:
    is_seeded = any(mention.name.endswith(_SEEDING) for mention in context.mentions)

    def draws(site: Site) -> bool:
        is_own_draw = site.form in ("call", "method") and ".init." not in site.api
        is_repeatable = is_seeded or _has_argument(site, None, "generator")
        return is_own_draw and is_repeatable and _reaches(site, _NORMAL)

    claim = "uses the card's own generator, so the same seed gives other numbers"
    return _resting_on(context, "rng.device_stream", draws, claim)


@family.rule("numerics.normalisation")
def normalisation(context: Context) -> Iterator[Hit]:
    def normalises(site: Site) -> bool:
        return site.built_at is None and _reaches(site, _NORMALISING)

    claim = "normalises, which this card rounds in its own way"
    return _resting_on(context, "lib.normalisation", normalises, claim, needs_probe=True)


@family.rule("numerics.half-accumulation")
def half_accumulation(context: Context) -> Iterator[Hit]:
    def multiplies(site: Site) -> bool:
        return "float16" in site.dtypes and _reaches(site, _PRODUCTS)

    claim = "sums float16 products, which this card does in another precision or order"
    return _resting_on(context, "acc.fp16_accumulate", multiplies, claim, needs_probe=True)


@family.rule("numerics.memory-format")
def memory_format(context: Context) -> Iterator[Hit]:
    named = mentions_of(context, "torch.channels_last", "torch.channels_last_3d")
    for mention in named if is_foreign(context) else ():
        claim = f"`{mention.name}` is tuned to cuDNN; elsewhere it may be slower, or unsupported"
        if hit := _probed(context, "mem.layout", mention, claim):
            yield hit


@family.rule("numerics.compile")
def compiled(context: Context) -> Iterator[Hit]:
    if not is_foreign(context) or context.backend.ships_compiler:
        return
    message = f"`torch.compile` needs another code generator on {context.backend.title}."
    unconditional = []
    for mention in sorted(_compilations(context), key=lambda each: each.span[:2]):
        switch = mention.arguments.get("disable")
        has_a_switch = mention.guard.conditional or (switch and switch.constants != (False,))
        backend = mention.arguments.get("backend")
        is_the_callers_choice = backend is not None and not backend.exact
        if has_a_switch or is_the_callers_choice or mention.guard.handles_failure:
            yield Hit(mention, message, level="note")
        else:
            unconditional.append(mention)
    if unconditional:  # one switch will serve the whole file
        again = (Place(context.graph.path, each.span, "and again") for each in unconditional[1:])
        yield Hit(unconditional[0], message, related=tuple(again))


def _compilations(context: Context) -> Iterator[Mention]:
    for mention in mentions_of(context, "torch.compile", "torch.nn.Module.compile"):
        backend = mention.arguments.get("backend")
        if backend is None or "inductor" in backend.constants:
            yield mention


def _is_surely_on_the_card(context: Context, site: Site) -> bool:
    """Any argument may be on the card, but helpers that use float64 are mostly the host's."""
    is_state = site.api.startswith("torch.nn.")
    is_placed = site.device is not None or _has_argument(site, None, "device")
    return is_state or is_placed or context.graph.owner(site).is_forward


def _arrivals(context: Context, dtypes: tuple[str, ...]) -> list[Site]:
    """The sites at which a dtype comes onto the card; what is computed from it there is not."""
    on_card = (site for site in context.sites if site.device != "cpu" and not site.inside)
    return [site for site in on_card if site.converts and site.dtype in dtypes]


def _resting_on(
    context: Context,
    probe: str,
    rests: Callable[[Site], bool],
    claim: str,
    needs_probe: bool = False,
) -> Iterator[Hit]:
    card = context.card
    if (card is None or probe not in card.probes) and (needs_probe or not is_not_nvidia(context)):
        return
    for site in context.sites:
        if site.device != "cpu" and not site.inside and rests(site):
            hit = _probed(context, probe, site, f"{site.api} {claim}")
            yield from [hit] if hit and (hit.level or not needs_probe) else ()


def _probed(context: Context, name: str, at: Site | Mention, claim: str) -> Hit | None:
    card = context.card
    probe = card.probes.get(name) if card else None
    if card is None or probe is None or probe.status not in ("ok", "diverges"):
        return Hit(at, f"{claim}.")
    if probe.status == "ok":
        return None
    evidence = Evidence(probe.source.origin, probe.source.text, probe.note, probe.error)
    message = f"{claim}. On {card.name} the probe {name} diverges."
    return Hit(at, message, level="warning", evidence=evidence)


def _reaches(site: Site, operators: frozenset[str]) -> bool:
    for reach in site.reaches:
        is_sure = reach.phase == "forward" and reach.certainty != "maybe"
        if is_sure and _plain_name(reach.operator) in operators:
            return True
    return False


@cache
def _plain_name(operator: str) -> str:
    return base_name(operator).removesuffix("_")


def _has_argument(site: Site, position: int | None, keyword: str) -> bool:
    given = site.arguments
    by_position = given is not None and position is not None and len(given.positional) > position
    return by_position or (given is not None and keyword in dict(given.keywords))


def _is_true(site: Site, keyword: str) -> bool:
    given = dict(site.arguments.keywords).get(keyword) if site.arguments else None
    return given is not None and True in given.constants
