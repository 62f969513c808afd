"""Names for the array types. Shapes are stated where the arrays are used."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Names = NDArray[np.str_]
Luma = NDArray[np.uint8]


def true_spans(mask: Bools) -> Ints:
    """(m, 2) start and stop (exclusive) of each unbroken stretch of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
