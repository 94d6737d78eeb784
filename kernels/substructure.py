"""The ten substructure variables of a large-radius jet, from its constituents.

The definitions are in docs/decorrelation.md. Angles are in rapidity and φ, and β is 1.
"""

import math

import numpy as np

from jetsieve.errors import InputError
from jetsieve.kernels.arrays import Floats, Integers
from jetsieve.kernels.compile import formula, span
from jetsieve.kernels.jagged import longest
from jetsieve.kernels.launch import ForEach
from jetsieve.kernels.recluster import (
    ENERGY,
    PHI,
    PT,
    PX,
    PY,
    PZ,
    RAPIDITY,
    ROWS,
    separation2,
    set_direction,
    two_subjets,
)

VARIABLES = (
    "tau21", "c2", "d2", "angularity", "aplanarity",
    "fox_wolfram20", "kt_dr", "planar_flow", "sqrt_d12", "zcut12",
)  # fmt: skip
MULTIPLICITY = "n_constituents"
COLUMNS = (*VARIABLES, MULTIPLICITY, "pt", "eta", "phi", "mass")
MAX_CONSTITUENTS = 1_000
"""D2 costs the cube of this. A jet has a few hundred at most, even before grooming."""
(
    _TAU21, _C2, _D2, _ANGULARITY, _APLANARITY, _FOX_WOLFRAM, _KT_DR, _PLANAR_FLOW, _SQRT_D12,
    _ZCUT12, _COUNT, _PT, _ETA, _PHI, _MASS,
) = range(len(COLUMNS))  # fmt: skip
# The scratch array has a column for each constituent. `ROWS` rows hold the constituents, as many
# the pseudojets of a clustering, and the rest are for the energy correlations.
_SUMS = 2 * ROWS
_PAIRS = _SUMS + 1


def substructure(
    offsets: Integers, px: Floats, py: Floats, pz: Floats, energy: Floats
) -> dict[str, Floats]:
    """Compute each jet's `COLUMNS`, on the device that holds the arrays.

    Args:
        offsets: Where each jet's constituents start, and last the number of constituents.
        px: Of each constituent, in GeV, as are `py`, `pz` and `energy`.

    Returns:
        An array for each name. Constituents without pT are ignored. With fewer than three left,
        the `VARIABLES` are NaN.
    """
    most = longest(offsets)
    if most > MAX_CONSTITUENTS:
        raise InputError(
            f"A jet has {most} constituents, and the limit is {MAX_CONSTITUENTS}. Groom it first."
        )
    out: Floats = np.empty_like(offsets, np.float64, shape=(len(COLUMNS), len(offsets) - 1))
    scratch = {"reals": (_PAIRS + most, max(most, 1)), "integers": (1, most)}
    _each_jet(offsets, (px, py, pz, energy), out, **scratch)
    return dict(zip(COLUMNS, out, strict=True))


@formula
def _jet(
    jet: int,
    reals: Floats,
    integers: Integers,
    offsets: Integers,
    momenta: tuple[Floats, Floats, Floats, Floats],
    out: Floats,
) -> None:
    px, py, pz, energy = momenta
    parts, work, size = reals[:ROWS], reals[ROWS : 2 * ROWS], 0
    for column in range(len(out)):
        out[column, jet] = math.nan
    x = y = z = e = 0.0
    for k in span(offsets[jet], offsets[jet + 1]):
        if px[k] != 0 or py[k] != 0:
            parts[PX, size], parts[PY, size] = px[k], py[k]
            parts[PZ, size], parts[ENERGY, size] = pz[k], energy[k]
            set_direction(parts, size)
            x, y, z, e = x + px[k], y + py[k], z + pz[k], e + energy[k]
            size += 1
    pt, mass2 = math.sqrt(x * x + y * y), e * e - x * x - y * y - z * z
    # Rounding can leave m² below zero. The product makes that 0, and leaves a NaN as it is.
    mass = math.sqrt(mass2) if mass2 > 0 else 0 * mass2
    out[_PT, jet], out[_MASS, jet] = pt, mass
    out[_COUNT, jet] = size
    if not pt > 0:
        return
    out[_ETA, jet], out[_PHI, jet] = math.asinh(z / pt), math.atan2(y, x)
    if size < 3 or not mass2 > 0:
        return

    _copy(parts, work, size)
    two_subjets(work, integers[0], size, True)
    out[_TAU21, jet] = _tau21(parts, work, size)
    _copy(parts, work, size)
    two_subjets(work, integers[0], size, False)
    kt_dr = math.sqrt(separation2(work[RAPIDITY, 0], work[PHI, 0], work[RAPIDITY, 1], work[PHI, 1]))
    sqrt_d12 = min(work[PT, 0], work[PT, 1]) * kt_dr
    out[_KT_DR, jet], out[_SQRT_D12, jet] = kt_dr, sqrt_d12
    out[_ZCUT12, jet] = sqrt_d12 * sqrt_d12 / (sqrt_d12 * sqrt_d12 + mass2)

    e1, e2, e3 = _energy_correlations(parts, reals[_PAIRS:], reals[_SUMS], size)
    out[_C2, jet], out[_D2, jet] = e3 * e1 / (e2 * e2), e3 * (e1 / e2) ** 3
    out[_ANGULARITY, jet], out[_PLANAR_FLOW, jet] = _across_axis(parts, size, (x, y, z), mass)
    out[_APLANARITY, jet], out[_FOX_WOLFRAM, jet] = _at_rest(parts, size, (x, y, z, e), mass)


@formula
def _copy(source: Floats, target: Floats, size: int) -> None:
    for row in range(PHI + 1):
        for k in span(0, size):
            target[row, k] = source[row, k]


@formula
def _tau21(parts: Floats, axes: Floats, size: int) -> float:
    # One more winner-takes-all merge would leave the harder axis.
    harder = 0 if axes[PT, 0] >= axes[PT, 1] else 1
    tau1 = tau2 = 0.0
    for k in span(0, size):
        y, phi = parts[RAPIDITY, k], parts[PHI, k]
        first = math.sqrt(separation2(y, phi, axes[RAPIDITY, harder], axes[PHI, harder]))
        second = math.sqrt(separation2(y, phi, axes[RAPIDITY, 1 - harder], axes[PHI, 1 - harder]))
        tau1 += parts[PT, k] * first
        tau2 += parts[PT, k] * min(first, second)
    return tau2 / tau1


@formula
def _energy_correlations(
    parts: Floats, pairs: Floats, sums: Floats, size: int
) -> tuple[float, float, float]:
    """E1, E2 and E3. `pairs[i, j]` is pT_j ΔR_ij for j < i."""
    e1 = e2 = e3 = 0.0
    for i in span(0, size):
        own, y, phi = pairs[i], parts[RAPIDITY, i], parts[PHI, i]
        for j in span(0, i):
            own[j] = parts[PT, j] * math.sqrt(
                separation2(y, phi, parts[RAPIDITY, j], parts[PHI, j])
            )
            sums[j] = 0.0
        # Adding whole rows, unlike summing along one, vectorises without reordering the sums.
        for j in span(1, i):
            other, factor = pairs[j], own[j]
            for k in span(0, j):
                sums[k] += factor * other[k]
        pair_sum = triple_sum = 0.0
        for k in span(0, i):
            pair_sum += own[k]
            triple_sum += sums[k] * own[k] / parts[PT, k]
        e1, e2, e3 = e1 + parts[PT, i], e2 + parts[PT, i] * pair_sum, e3 + parts[PT, i] * triple_sum
    return e1, e2, e3


@formula
def _across_axis(
    parts: Floats, size: int, momentum: tuple[float, float, float], mass: float
) -> tuple[float, float]:
    """Angularity and planar flow, about the jet's `momentum`."""
    x, y, z = momentum
    pt, p = math.sqrt(x * x + y * y), math.sqrt(x * x + y * y + z * z)
    angularity = uu = uv = vv = 0.0
    for k in span(0, size):
        px, py, pz, energy = parts[PX, k], parts[PY, k], parts[PZ, k], parts[ENERGY, k]
        radial = (px * x + py * y) / pt
        along, u, v = (radial * pt + pz * z) / p, (py * x - px * y) / pt, (radial * z - pz * pt) / p
        length = math.sqrt(along * along + u * u + v * v)
        # (1 - cos θ)³ / sin² θ, in a form that does not cancel near the axis.
        angularity += energy * (u * u + v * v) ** 2 / (length * (length + along) ** 3)
        uu, uv, vv = uu + u * u / energy, uv + u * v / energy, vv + v * v / energy
    return angularity / mass, 4 * (uu * vv - uv * uv) / (uu + vv) ** 2


@formula
def _at_rest(
    parts: Floats, size: int, momentum: tuple[float, float, float, float], mass: float
) -> tuple[float, float]:
    """Aplanarity and H2/H0, from the tensors Σ p p and Σ p p / |p| in the jet's rest frame."""
    x, y, z, e = momentum
    xx = yy = zz = xy = xz = yz = 0.0
    lxx = lyy = lzz = lxy = lxz = lyz = 0.0
    for k in span(0, size):
        px, py, pz = parts[PX, k], parts[PY, k], parts[PZ, k]
        boost = ((px * x + py * y + pz * z) / (e + mass) - parts[ENERGY, k]) / mass
        px, py, pz = px + boost * x, py + boost * y, pz + boost * z
        xx, yy, zz = xx + px * px, yy + py * py, zz + pz * pz
        xy, xz, yz = xy + px * py, xz + px * pz, yz + py * pz
        inverse = 1 / max(math.sqrt(px * px + py * py + pz * pz), 1e-30)
        lxx, lyy, lzz = lxx + px * px * inverse, lyy + py * py * inverse, lzz + pz * pz * inverse
        lxy, lxz, lyz = lxy + px * py * inverse, lxz + px * pz * inverse, lyz + py * pz * inverse
    trace = xx + yy + zz
    # Sums over all ordered pairs, less the pairs of a particle with itself.
    h0 = (lxx + lyy + lzz) ** 2 - trace
    cosines = lxx**2 + lyy**2 + lzz**2 + 2 * (lxy**2 + lxz**2 + lyz**2) - trace

    # The smallest root of the characteristic cubic, by the trigonometric solution.
    mean = trace / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    spread = math.sqrt((xx**2 + yy**2 + zz**2 + 2 * (xy**2 + xz**2 + yz**2)) / 6)
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    cosine = min(max(determinant / max(2 * spread**3, 1e-300), -1.0), 1.0)
    smallest = mean + 2 * spread * math.cos((math.acos(cosine) + math.tau) / 3)
    return 1.5 * max(smallest, 0.0) / trace, 1.5 * cosines / h0 - 0.5


_each_jet = ForEach(_jet, grain=200)
