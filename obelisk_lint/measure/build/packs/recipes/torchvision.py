"""torchvision: the smallest model of each family, `ops`, and the transforms of tensors."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import partial
from typing import Any

import torch
from torchvision import models, ops, transforms
from torchvision.transforms import v2

from obelisk_lint.atlas.packs.model import FORWARD, HOST_TENSOR, Delegation
from obelisk_lint.measure.build.packs.tracer import Job, PackTracer, first_that_runs

_MODES = ("eval", "train")  # a model of full size is slow in half precision on a CPU
_BOXES = torch.tensor([[1.0, 2, 20, 30], [4, 4, 24, 28]])
_TRANSFORMS: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(
        ("Resize", "RandomResizedCrop", "CenterCrop", "RandomCrop", "Pad", "FiveCrop"), (8,)
    ),
    **dict.fromkeys(("RandomHorizontalFlip", "RandomVerticalFlip", "RandomGrayscale"), (1.0,)),
    **dict.fromkeys(("RandomErasing", "RandomInvert", "RandomAutocontrast"), (1.0,)),
    **dict.fromkeys(("RandomRotation", "RandomAffine"), (10,)),
    **dict.fromkeys(("Grayscale", "ElasticTransform"), ()),
    "Normalize": ([0.5] * 3, [0.5] * 3),
    "ColorJitter": (0.2, 0.2, 0.2, 0.2),
    "GaussianBlur": (3,),
    "RandomPerspective": (0.5, 1.0),
    "RandomSolarize": (0.5, 1.0),
    "RandomAdjustSharpness": (2, 1.0),
}
_FUNCTIONAL: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("hflip", "vflip", "rgb_to_grayscale", "invert", "autocontrast"), ()),
    **dict.fromkeys(("resize", "center_crop", "pad"), ([8, 8],)),
    **dict.fromkeys((f"adjust_{n}" for n in ("brightness", "contrast", "saturation")), (1.2,)),
    **dict.fromkeys(("adjust_hue", "adjust_gamma", "adjust_sharpness", "rotate"), (0.2,)),
    "normalize": ([0.5] * 3, [0.5] * 3),
    "crop": (0, 0, 8, 8),
    "resized_crop": (0, 0, 8, 8, [6, 6]),
    "affine": (10.0, [0, 0], 1.0, [0.0]),
    "gaussian_blur": ([3, 3],),
}


def jobs() -> dict[str, Job]:
    families = defaultdict(list)
    for name in models.list_models(exclude="quantized_*"):
        builder = models.get_model_builder(name)
        marks = re.findall(r"_(v\d|bn|mobilenet|resnet|r3d|mc3)", f"_{name}")
        families[builder.__module__, tuple(marks)].append(name)
    ordered = [sorted(names, key=_weights) for names in families.values()]
    return {
        "get_model": partial(_declare, ordered),
        "ops": _trace_ops,
        "transforms": partial(_trace_transforms, transforms),
        "transforms.v2": partial(_trace_transforms, v2),
        **{names[0]: partial(_trace_family, names) for names in ordered},
    }


def _weights(name: str) -> int:
    return min(
        (each.meta["num_params"] for each in models.get_model_weights(name)), default=1 << 40
    )


def _names(name: str) -> list[str]:
    module = models.get_model_builder(name).__module__
    return [f"{module.rpartition('.')[0]}.{name}", f"{module}.{name}"]


def _declare(families: list[list[str]], tracer: PackTracer) -> None:
    members = {name: _names(name)[0] for names in families for name in names}
    tracer.declare(models.get_model, members=members, chosen_by=("name",))


def _trace_family(names: list[str], tracer: PackTracer) -> None:
    api = tracer.declare(*(each for name in names for each in _names(name)))
    build, task = partial(models.get_model, names[0]), api.split(".")[-2]
    if task == "detection":
        _trace_detector(tracer, api, build)
    elif task == "optical_flow":
        frames = torch.rand(2, 1, 3, 128, 128)
        tracer.module(api, build(), *frames, kwargs={"num_flow_updates": 1}, modes=_MODES)
    else:
        model = build(weights_backbone=None) if task == "segmentation" else build()
        videos = (2, 3, 4, 32, 32), (1, 3, 16, 224, 224)
        shapes = videos if task == "video" else ((2, 3, n, n) for n in (64, 224, 299))
        run = partial(tracer.module, api, model, modes=_MODES)
        first_that_runs(run, (torch.rand(shape) for shape in shapes))


def _trace_detector(tracer: PackTracer, api: str, build: Any) -> None:
    """Random weights give low scores, and nothing would be left for the later stages."""
    few = {"box_score_thresh": 0, "box_detections_per_img": 2, "box_batch_size_per_image": 4}
    options = few | {"rpn_post_nms_top_n_test": 4} if "rcnn" in api else {"score_thresh": 0}
    size = {} if ".ssd" in api else {"min_size": 64, "max_size": 64}
    model = build(weights_backbone=None, num_classes=2, **options, **size)
    images = list(torch.rand(2, 3, 64, 64))
    tracer.module(api, model, images, modes=["eval"])
    target = {
        "boxes": _BOXES,
        "labels": torch.ones(2, dtype=torch.long),
        "masks": torch.ones(2, 64, 64, dtype=torch.uint8),
        "keypoints": torch.full((2, 17, 3), 8.0),
    }
    given = {"besides": {"targets": None}, "usual": True, "modes": ["train"]}
    tracer.module(api, model, images, [target, target], **given)
    tracer.describe(api, FORWARD, returns=None)  # boxes in inference, and losses in training


def _trace_ops(tracer: PackTracer) -> None:
    scores, features = torch.rand(2), torch.rand(1, 4, 16, 16)
    pooling = features, [_BOXES / 2], 2
    deforming = features, torch.rand(1, 2, 16, 16)
    functions: dict[str, tuple[Any, ...]] = {
        **dict.fromkeys(("roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"), pooling),
        **{name: (_BOXES, _BOXES) for name in dir(ops) if re.search(r"box_iou(_loss)?$", name)},
        "nms": (_BOXES, scores, 0.5),
        "batched_nms": (_BOXES, scores, torch.arange(2), 0.5),
        "box_area": (_BOXES,),
        "box_convert": (_BOXES, "xyxy", "cxcywh"),
        "clip_boxes_to_image": (_BOXES, (16, 16)),
        "remove_small_boxes": (_BOXES, 1.0),
        "masks_to_boxes": (features[0] > 0.5,),
        "deform_conv2d": (*deforming, torch.rand(4, 4, 1, 1)),
        "sigmoid_focal_loss": (scores, scores),
        "stochastic_depth": (features, 0.5, "row"),
        "drop_block2d": (features, 0.5, 3),
    }
    for name, given in functions.items():
        with tracer.attempt(f"torchvision.ops.{name}"):
            tracer.function(getattr(ops, name), *given)
    for module, *inputs in (
        (ops.RoIAlign(2, 1.0, -1), *pooling[:2]),
        (ops.RoIPool(2, 1.0), *pooling[:2]),
        (ops.PSRoIAlign(2, 1.0, -1), *pooling[:2]),
        (ops.PSRoIPool(2, 1.0), *pooling[:2]),
        (ops.DeformConv2d(4, 4, 1), *deforming),
        (ops.StochasticDepth(0.5, "row"), features),
        (ops.DropBlock2d(0.5, 3), features),
        (ops.FrozenBatchNorm2d(4), features),
    ):
        with tracer.attempt(api := tracer.declare(type(module))):
            tracer.module(api, module, *inputs)


def _trace_transforms(namespace: Any, tracer: PackTracer) -> None:
    image = torch.rand(3, 16, 16)
    for name, given in _TRANSFORMS.items():
        with tracer.attempt(api := tracer.declare(getattr(namespace, name), purpose="")):
            tracer.module(api, getattr(namespace, name)(*given), image)
            tracer.describe(api, FORWARD, on_host=True)
    api = tracer.declare(namespace.Compose, purpose="")
    tracer.describe(api, FORWARD, runs=(Delegation(FORWARD, "transforms"),), on_host=True)
    # Both are built on `torch.from_numpy` and `torch.as_tensor`, in transforms/functional.py.
    for name in ("to_tensor", "pil_to_tensor"):
        maker = getattr(namespace.functional, name)
        tracer.declare(maker, role="function", returns=HOST_TENSOR, on_host=True)
    for name, given in _FUNCTIONAL.items():
        with tracer.attempt(f"{namespace.__name__}.functional.{name}"):
            api = tracer.function(getattr(namespace.functional, name), image, *given)
            tracer.describe(api, on_host=True)
