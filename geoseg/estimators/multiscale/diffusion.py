"""Links between cells that are strong along fronts and coasts, and weak across them."""

from typing import NamedTuple

import numpy as np

from geoseg.estimators.multiscale.arrays import (
    HALF,
    ONE,
    QUARTER,
    TINY,
    ZERO,
    Field,
    Single,
    Water,
    framed,
    kernel,
)
from geoseg.estimators.multiscale.coast import EAST, SOUTH, WET
from geoseg.estimators.multiscale.pyramid import blur

_DIAGONAL = np.float32(
    0.1
)  # how far the stencil leans from the sharpest form towards one without negative links


class Anisotropy(NamedTuple):
    """How strongly a level's links follow its isotherms.

    Attributes
    ----------
    energy : float32
        The level's mean squared gradient. Below `floor` times that, a gradient has no direction.
    roundness : float32
        The least ratio of a link across a front to one along it.
    coast : float32
        The weight of the coast's direction, which currents and their fronts tend to follow.
    """

    energy: np.float32
    floor: np.float32
    roundness: np.float32
    coast: np.float32


def gradient(x: Field, water: Water, at_coast: Single = ONE) -> Field:
    """Differences along columns and rows: central in open water, one-sided times `at_coast` there."""
    slopes = framed((2, *x.shape))
    _gradient(x, water, at_coast, slopes)
    return slopes


def structure(slopes: Field, weight: Field, water: Water, filled: float) -> Field:
    """The smoothed products xx, xy and yy of a gradient, and their weight: `weight`, plus `filled`."""
    products = framed((4, *weight.shape))
    _products(slopes, weight, water, np.float32(filled), products)
    return blur(products)


def steer(
    tensor: Field, shore: Field, aspect: Field, water: Water, anisotropy: Anisotropy
) -> tuple[Field, Field]:
    """Return the nine-point links, and each cell's squared gradient."""
    conductivity, local = framed((3, *water.shape)), framed(water.shape)
    _conductivity(tensor, shore, aspect, anisotropy, conductivity, local)
    links = framed((4, *water.shape))
    _links(conductivity, water, _DIAGONAL, links)
    return links, local


@kernel
def _gradient(x: Field, water: Water, at_coast: Single, slopes: Field) -> None:
    for i in range(x.shape[0] - 2):
        for j in range(x.shape[1] - 2):
            here = x[i + 1, j + 1]
            east = ONE if water[i + 1, j + 1] & EAST else ZERO
            west = ONE if water[i + 1, j] & EAST else ZERO
            south = ONE if water[i + 1, j + 1] & SOUTH else ZERO
            north = ONE if water[i, j + 1] & SOUTH else ZERO
            across = east * (x[i + 1, j + 2] - here) + west * (here - x[i + 1, j])
            down = south * (x[i + 2, j + 1] - here) + north * (here - x[i, j + 1])
            slopes[0, i + 1, j + 1] = across * (at_coast + (HALF - at_coast) * east * west)
            slopes[1, i + 1, j + 1] = down * (at_coast + (HALF - at_coast) * south * north)


@kernel
def _products(slopes: Field, weight: Field, water: Water, trust: Single, products: Field) -> None:
    for i in range(weight.shape[0] - 2):
        for j in range(weight.shape[1] - 2):
            w = weight[i + 1, j + 1] + trust
            products[3, i + 1, j + 1] = w if water[i + 1, j + 1] & WET else ZERO
        for k in range(3):
            for j in range(weight.shape[1] - 2):
                product = slopes[k // 2, i + 1, j + 1] * slopes[(k + 1) // 2, i + 1, j + 1]
                products[k, i + 1, j + 1] = products[3, i + 1, j + 1] * product


@kernel
def _conductivity(
    tensor: Field, shore: Field, aspect: Field, anisotropy: Anisotropy, D: Field, local: Field
) -> None:
    """The inverse of the structure tensor with unit determinant, weakened where the edge function is high."""
    energy, floor, roundness, coast = anisotropy
    columns = local.shape[1] - 2
    for i in range(local.shape[0] - 2):
        for j in range(columns):
            k = ONE / (tensor[3, i + 1, j + 1] * energy + TINY)
            gx, gy = (
                HALF * (shore[i + 1, j + 2] - shore[i + 1, j]),
                HALF * (shore[i + 2, j + 1] - shore[i, j + 1]),
            )
            D[0, i + 1, j + 1] = k * tensor[2, i + 1, j + 1] + coast * gy * gy
            D[1, i + 1, j + 1] = -k * tensor[1, i + 1, j + 1] - coast * gx * gy
            D[2, i + 1, j + 1] = k * tensor[0, i + 1, j + 1] + coast * gx * gx
        for j in range(columns):
            local[i + 1, j + 1] = (tensor[0, i + 1, j + 1] + tensor[2, i + 1, j + 1]) / (
                tensor[3, i + 1, j + 1] + TINY
            )
        wide, tall = aspect[i + 1], ONE / aspect[i + 1]
        for j in range(columns):
            xx, xy, yy = D[0, i + 1, j + 1], D[1, i + 1, j + 1], D[2, i + 1, j + 1]
            total = xx + yy
            least = roundness * total + floor
            xx, yy = xx + least * tall, yy + least * wide
            scale = ONE / np.sqrt((xx * yy - xy * xy) * np.sqrt(ONE + total))
            D[0, i + 1, j + 1], D[1, i + 1, j + 1], D[2, i + 1, j + 1] = scale * xx, scale * xy, scale * yy


@kernel
def _links(D: Field, water: Water, diagonal: Single, links: Field) -> None:
    """Sum the energies of the squares between four cells.

    Each square's energy is positive, so their sum is too, though single links may be negative. A square
    that touches a closed face has no diagonals.
    """
    columns = water.shape[1]
    corner = np.empty((3, columns), np.float32)
    across, down = np.zeros((2, columns), np.float32), np.zeros(columns + 1, np.float32)
    for i in range(water.shape[0] - 1):
        for k in range(3):
            for j in range(columns - 1):
                corner[k, j] = (
                    QUARTER * HALF * (D[k, i, j] + D[k, i, j + 1] + D[k, i + 1, j] + D[k, i + 1, j + 1])
                )
        for j in range(columns - 1):
            faces = (water[i, j] & water[i + 1, j] & EAST) | (water[i, j] & water[i, j + 1] & SOUTH)
            whole = ONE if faces == EAST | SOUTH else ZERO
            xx, xy, yy = corner[0, j], whole * corner[1, j], corner[2, j]
            shared = whole * (abs(xy) + diagonal * (HALF * (xx + yy) - abs(xy)))
            corner[0, j], corner[1, j], corner[2, j] = xx - shared, shared + xy, shared - xy
            down[j + 1] = yy - shared
        for j in range(columns - 1):
            across[i & 1, j], links[2, i, j], links[3, i, j + 1] = corner[0, j], corner[1, j], corner[2, j]
        for j in range(columns):
            links[0, i, j] = (across[0, j] + across[1, j]) * (ONE if water[i, j] & EAST else ZERO)
            links[1, i, j] = (down[j] + down[j + 1]) * (ONE if water[i, j] & SOUTH else ZERO)
