"""Models built from configurations, with attention processors, and noise schedulers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

SCHEDULERS = "DDPM DDIM PNDM EulerDiscrete DPMSolverMultistep"
BLOCKS = {"block_out_channels": (8, 8), "layers_per_block": 1, "norm_num_groups": 2}
HEADS = {"num_attention_heads": 2, "attention_head_dim": 8, "num_layers": 1, "in_channels": 4}
STEPS = torch.tensor([3, 7])


def sample(kind: Any, **options: Any) -> None:
    scheduler, image = kind(**options), leaf(2, 3, 4, 4)
    scheduler.set_timesteps(5)
    if hasattr(scheduler, "add_noise"):
        image = scheduler.add_noise(image, torch.randn_like(image), scheduler.timesteps[:2])
        backward(scheduler.scale_model_input(image, scheduler.timesteps[0]))
    for step in scheduler.timesteps:
        image = scheduler.step(leaf(2, 3, 4, 4), step, image).prev_sample
    backward(image)


def unet(kind: Any, *context: torch.Tensor, attention: str, **options: Any) -> None:
    model = kind(
        in_channels=3,
        down_block_types=(f"{attention}DownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", f"{attention}UpBlock2D"),
        attention_head_dim=4,
        **BLOCKS,
        **options,
    )
    backward(model(leaf(2, 3, 8, 8), STEPS, *context).sample)


def autoencoder(kind: Any) -> Any:
    down, up = ("DownEncoderBlock2D",) * 2, ("UpDecoderBlock2D",) * 2
    return kind(down_block_types=down, up_block_types=up, **BLOCKS)


def variational(kind: Any) -> None:
    model = autoencoder(kind)
    posterior = model.encode(leaf(2, 3, 8, 8)).latent_dist
    backward([posterior.kl(), model.decode(posterior.sample()).sample])


def dit(kind: Any) -> None:
    backward(kind(**HEADS, sample_size=4)(leaf(2, 4, 4, 4), STEPS, STEPS).sample)


def flux(kind: Any) -> None:
    sizes = {"joint_attention_dim": 8, "pooled_projection_dim": 8, "axes_dims_rope": (2, 2, 4)}
    model = kind(**HEADS, **sizes, num_single_layers=1)
    places = torch.rand(4, 3), torch.zeros(3, 3)
    backward(model(leaf(2, 4, 4), leaf(2, 3, 8), leaf(2, 8), STEPS / 10, *places).sample)


def cases(package: ModuleType) -> Iterator[Case]:
    for name in SCHEDULERS.split():
        yield partial(sample, getattr(package, f"{name}Scheduler"))
    yield partial(sample, package.FlowMatchEulerDiscreteScheduler, shift=3.0)
    yield partial(sample, package.DDPMScheduler, thresholding=True, prediction_type="v_prediction")
    yield partial(sample, package.DDIMScheduler, rescale_betas_zero_snr=True)
    yield partial(unet, package.UNet2DModel, attention="Attn")
    yield partial(
        unet, package.UNet2DModel, attention="Attn", resnet_time_scale_shift="scale_shift"
    )
    conditional = partial(unet, package.UNet2DConditionModel, leaf(2, 3, 8))
    yield partial(conditional, attention="CrossAttn", cross_attention_dim=8)
    yield partial(variational, package.AutoencoderKL)
    yield lambda: backward(autoencoder(package.VQModel)(leaf(2, 3, 8, 8), return_dict=False))
    yield partial(dit, package.DiTTransformer2DModel)
    yield partial(flux, package.FluxTransformer2DModel)
