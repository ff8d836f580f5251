"""Arithmetic that the CPU and GPU kernels share. numba and Triton each compile it for their own values."""

LAYERS_PER_LOG = 5  # so many Jacobian factors multiply without leaving float32's range
SMALLEST_RADIUS = 1e-20  # a point on a centre has no direction; dividing by this gives it none
VISITED = 1e-30  # the residual of a pushed node: zero marks the nodes that push has not reached

OUTGROWN = -1.0  # in place of a row's unsettled mass: push reached more nodes than its table holds
SLOT_MULTIPLIER = 0x9E3779B1  # Fibonacci hashing: a node's slot is the top bits of its id times this

# A dropout mask is MurmurHash3's finaliser, applied to the node's hash plus a multiple of the unit's number.
HASH_FIRST, HASH_SECOND, HASH_UNIT_STEP = 0x85EBCA6B, 0xC2B2AE35, 0x9E3779B9


def radial_factors(radius: float, a: float, s: float) -> tuple[float, float]:
    """How much a radial layer stretches space across the radius, and along it.

    With s = a + b and h = 1/(a + radius), these are 1 + b·h and 1 + a·b·h², written so that nothing cancels.
    """
    h = 1.0 / (a + radius)
    return (radius + s) * h, (radius * (radius + 2.0 * a) + a * s) * h * h


def radial_gradients(
    radius: float, a: float, s: float, grad_log_across: float, grad_log_along: float
) -> tuple[float, float, float]:
    """The gradients of the radius, `a` and `s`, from those of the logarithms of the two factors."""
    across = grad_log_across / (radius + s)
    along = grad_log_along / (radius * (radius + 2.0 * a) + a * s)
    through_h = (grad_log_across + 2.0 * grad_log_along) / (a + radius)
    grad_radius = across + 2.0 * (radius + a) * along - through_h
    return grad_radius, (2.0 * radius + s) * along - through_h, across + a * along


def pushed_mass(residual: float, degree: float, teleport: float) -> tuple[float, float]:
    """What passes through a node when it is pushed until its self-loop returns nothing, and each neighbour's share."""
    mass = residual * degree / (degree - 1.0 + teleport)
    return mass, mass * (1.0 - teleport) / degree
