"""A tensor of a graph that is being built: what it holds, and how far rounding could move it.

Each value comes with a few twins, computed from operands that were shaken by as much as rounding would move them: to
float32, or to 8 bits. If the twins stray, as after a sum that cancels, no runtime can be held to that value, and the
graph is built another way. So the tests' thresholds are fixed, and fair to every graph.
"""

from dataclasses import dataclass

import numpy as np

from support import sqnr_db

TWINS = 8


@dataclass(eq=False)
class Value:
    name: str
    array: np.ndarray
    twins: list = None
    exact: bool = True  # Every runtime gives the same bits, so a discontinuous operator may read it.
    constant: bool = False

    def __post_init__(self):
        self.twins = self.twins or [self.array] * TWINS
        self.shape, self.rank, self.size = self.array.shape, self.array.ndim, self.array.size
        self.dtype = self.array.dtype
        self.is_float = self.dtype.kind == "f"

    @property
    def rms(self):
        """What weights divide by, to give results of about 1."""
        return float(np.sqrt(np.square(self.array, dtype=float).mean())) if self.array.any() else 1.0

    def is_steady(self, least_db):
        if not self.is_float or not self.size:
            return True
        if not self.array.any():
            return not np.any(self.twins)
        is_moderate = 0.05 < np.abs(self.array).max() < 200
        return is_moderate and all(sqnr_db(self.array, twin) >= least_db for twin in self.twins)


def shaken_as_floats(rng, value):
    return [np.asarray(twin * (1 + rng.uniform(-1e-6, 1e-6, value.shape)), value.dtype) for twin in value.twins]


def shaken_as_codes(rng, value):
    step = (value.array.max(initial=0) - value.array.min(initial=0)) / 255
    return [np.asarray(twin + step * rng.uniform(-0.5, 0.5, value.shape), value.dtype) for twin in value.twins]
