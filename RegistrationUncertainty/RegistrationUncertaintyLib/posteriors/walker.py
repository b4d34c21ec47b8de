"""The random walker: per-node probabilities of displacements, shared along the image's edges."""

import numpy as np

from ..results.grid import Array
from ..working.parallel import in_parallel, kernel

_WEAKEST_EDGE = 0.02
_TOLERANCE = 1e-3


def random_walker(fixed: Array, costs: Array, *, beta: float, gamma: float, temperature: float) -> Array:
    """The probabilities P of K displacements, (slice, row, column, K). A 2D image is one slice.

    They solve (L + γI) P = γp, where p ∝ exp(−``costs`` / ``temperature``) at each node, and L is the
    Laplacian of the grid whose edges weigh exp(−β (Fᵢ − Fⱼ)²) + ε, F being ``fixed``.
    """
    probabilities = np.maximum(diffuse(fixed, likelihood(costs, temperature), beta, gamma), 0)
    return probabilities / probabilities.sum(axis=-1, keepdims=True)


def likelihood(costs: Array, temperature: float) -> Array:
    """exp(−cost / temperature), normalised along the last axis."""
    weights = (costs.min(axis=-1, keepdims=True) - costs).astype(np.float32)
    weights *= np.float32(1 / temperature)
    np.exp(weights, out=weights)
    weights /= np.einsum("...k->...", weights)[..., None]
    return weights


def edge_weights(fixed: Array, beta: float) -> Array:
    """(3, slice, row, column): the edge from each node to the next along each axis; 0 where there is none."""
    weights = np.zeros((3, *fixed.shape), np.float32)
    for axis in range(3):
        edges = np.exp(-beta * np.diff(fixed, axis=axis) ** 2) + _WEAKEST_EDGE
        weights[axis][tuple(slice(n) for n in edges.shape)] = edges
    return weights


def diffuse(fixed: Array, values: Array, beta: float, gamma: float | Array) -> Array:
    """Solve (L + γI) X = γ ``values`` for each component of (slice, row, column, C).

    The system is linear, so moments of the likelihood give the moments of the posterior, in a few solves
    where the probabilities take K. ``gamma`` may differ between nodes.
    """
    weights = edge_weights(fixed, beta).reshape(3, -1)
    strides = np.array([fixed.shape[1] * fixed.shape[2], fixed.shape[2], 1])
    columns = np.array(values.reshape(fixed.size, -1).T, np.float32, order="C")
    attachment = np.full(fixed.shape, gamma, np.float32).ravel()
    in_parallel(_solve, len(columns), weights, strides, attachment, columns)
    return np.ascontiguousarray(columns.T).reshape(values.shape)


@kernel
def _solve(start: int, stop: int, weights: Array, strides: Array, gamma: Array, columns: Array) -> None:
    """Conjugate gradients, in place."""
    count = len(gamma)
    residual, direction, product = np.empty((3, count), np.float32)
    for column in range(start, stop):
        x = columns[column]
        _multiply(weights, strides, gamma, x, product)
        goal, size = np.float32(0), np.float32(0)
        for i in range(count):
            residual[i] = direction[i] = gamma[i] * x[i] - product[i]
            goal += (gamma[i] * x[i]) ** 2
            size += residual[i] ** 2
        for _ in range(1000):
            if size <= goal * _TOLERANCE**2:
                break
            _multiply(weights, strides, gamma, direction, product)
            curvature, previous = np.float32(0), size
            for i in range(count):
                curvature += direction[i] * product[i]
            step, size = size / curvature, np.float32(0)
            for i in range(count):
                x[i] += step * direction[i]
                residual[i] -= step * product[i]
                size += residual[i] * residual[i]
            for i in range(count):
                direction[i] = residual[i] + size / previous * direction[i]


@kernel
def _multiply(weights: Array, strides: Array, gamma: Array, x: Array, out: Array) -> None:
    for i in range(len(x)):
        out[i] = gamma[i] * x[i]
    for axis in range(3):
        weight, x_next, out_next = weights[axis], x[strides[axis] :], out[strides[axis] :]
        for i in range(len(x_next)):
            out[i] += weight[i] * (x[i] - x_next[i])
        for i in range(len(x_next)):
            out_next[i] += weight[i] * (x_next[i] - x[i])
