"""Gaussian processes: kernels, likelihoods and variational inference over lazy matrices."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

KERNELS: dict[str, dict[str, Any]] = {
    "RBF": {"ard_num_dims": 2},
    "Matern": {"nu": 1.5},
    "Periodic": {},
    "Cosine": {},
    "Linear": {},
    "RQ": {},
    "Polynomial": {"power": 2},
    "PiecewisePolynomial": {},
    "SpectralMixture": {"num_mixtures": 2, "ard_num_dims": 2},
    "RFF": {"num_samples": 4},
}


def covary(kind: Any, **options: Any) -> None:
    kernel, x = kind(**options), leaf(4, 2)
    backward([kernel(x, leaf(3, 2)).to_dense(), kernel(x, diag=True)])


def process(gp: Any, base: Any, *args: Any) -> Any:
    def forward(self: Any, x: torch.Tensor) -> Any:
        return gp.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    model = type("Process", (base,), {"forward": forward})(*args)
    model.mean = gp.means.ConstantMean()
    prior = gp.priors.GammaPrior(2.0, 1.0)
    model.kernel = gp.kernels.ScaleKernel(gp.kernels.RBFKernel(lengthscale_prior=prior))
    return model


def regress(gp: Any, objective: Any, fast: bool) -> None:
    x, y, likelihood = torch.rand(6, 2), torch.rand(6), gp.likelihoods.GaussianLikelihood()
    model = process(gp, gp.models.ExactGP, x, y, likelihood)
    backward(objective(likelihood, model)(model(x), y))
    model.eval()
    with gp.settings.fast_pred_var(fast):
        posterior = likelihood(model(leaf(3, 2)))
        backward([posterior.mean, posterior.variance, posterior.rsample()])
        posterior.confidence_region()
        gp.metrics.mean_standardized_log_loss(posterior, y[:3])
        model.get_fantasy_model(x[:2] + 1, y[:2])


def approximate(gp: Any, strategy: Any, distribution: Any, kind: Any) -> None:
    model, likelihood = process(gp, gp.models.ApproximateGP, None), kind()
    model.variational_strategy = strategy(model, torch.rand(3, 2), distribution(3))
    objective = gp.mlls.VariationalELBO(likelihood, model, num_data=6)
    backward(objective(model(leaf(6, 2)), torch.rand(6).round()))
    model.eval()
    backward(likelihood(model(leaf(3, 2))).mean)


def multitask(gp: Any) -> None:
    x = leaf(4, 2)
    mean = gp.means.MultitaskMean(gp.means.LinearMean(2), num_tasks=2)
    kernel = gp.kernels.MultitaskKernel(gp.kernels.MaternKernel() + gp.kernels.LinearKernel(), 2)
    prior = gp.distributions.MultitaskMultivariateNormal(mean(x), kernel(x))
    backward(gp.likelihoods.MultitaskGaussianLikelihood(2)(prior).log_prob(leaf(4, 2)))


def cases(package: ModuleType) -> Iterator[Case]:
    kernels, likelihoods, variational = package.kernels, package.likelihoods, package.variational
    for name, options in KERNELS.items():
        yield partial(covary, getattr(kernels, f"{name}Kernel"), **options)
    yield partial(covary, lambda: kernels.GridInterpolationKernel(kernels.RBFKernel(), 8, 2))
    yield partial(regress, package, package.mlls.ExactMarginalLogLikelihood, False)
    yield partial(regress, package, package.mlls.LeaveOneOutPseudoLikelihood, True)
    yield partial(multitask, package)
    for strategy, distribution, likelihood in (
        ("", "Cholesky", "Bernoulli"),
        ("", "Natural", "Gaussian"),
        ("Unwhitened", "MeanField", "StudentT"),
    ):
        yield partial(
            approximate,
            package,
            getattr(variational, f"{strategy}VariationalStrategy"),
            getattr(variational, f"{distribution}VariationalDistribution"),
            getattr(likelihoods, f"{likelihood}Likelihood"),
        )
