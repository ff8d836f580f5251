"""The entropy of Gamma(a, 1) for a ≥ 1, from which the Dirichlet's entropy follows without cancellation.

The textbook form, a + lnΓ(a) - (a-1)·ψ(a), subtracts numbers near a·ln(a) to get one near ln(a)/2. Here it is
ln(2πe·a)/2 plus a polynomial in 1/a, fitted where the textbook form is exact. That is also several times faster.
"""

import math
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.polynomial import Chebyshev, Polynomial
from torch import Tensor
from torch.autograd.function import once_differentiable

_HALF_LOG_2_PI_E = 0.5 * math.log(2 * math.pi * math.e)


@cache
def _polynomials(dtype: torch.dtype) -> tuple[list[float], list[float]]:
    """Coefficients in t = 1/a, lowest first: of the entropy less ln(a)/2, and of the entropy's derivative."""

    def remainder_over_t(t: np.ndarray) -> np.ndarray:
        a = torch.from_numpy(1 / t)
        return ((a + a.lgamma() - (a - 1) * a.digamma() - 0.5 * a.log() - _HALF_LOG_2_PI_E) * a).numpy()

    degree = 14 if dtype == torch.float64 else 6  # errors of 1e-12 and 1e-7
    t = Polynomial([0, 1])
    value = _HALF_LOG_2_PI_E + t * Chebyshev.interpolate(remainder_over_t, degree, (0, 1)).convert(kind=Polynomial)
    return value.coef.astype(float).tolist(), (t / 2 - t**2 * value.deriv()).coef.astype(float).tolist()


def _evaluate(coefficients: list[float], t: Tensor) -> Tensor:
    result = t * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        result.add_(coefficient).mul_(t)
    return result.add_(coefficients[0])


class _GammaEntropy(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, a: Tensor) -> Tensor:
        t = a.reciprocal()
        context.save_for_backward(t)
        return _evaluate(_polynomials(a.dtype)[0], t).add_(a.log(), alpha=0.5)

    @staticmethod
    @once_differentiable
    def backward(context: Any, grad: Tensor) -> Tensor:
        (t,) = context.saved_tensors
        return _evaluate(_polynomials(t.dtype)[1], t).mul_(grad)


def gamma_entropy(a: Tensor) -> Tensor:
    return _GammaEntropy.apply(a)
