"""Working arrays that move to a temporary file when they are large."""

import math

import numpy as np
from numpy.typing import DTypeLike

from .split import disk


def scratch_array(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return zeros. Their file, if they need one, goes when they do."""
    is_small = math.prod(shape) * np.dtype(dtype).itemsize <= disk.HEAP_BYTES
    return np.zeros(shape, dtype) if is_small else disk.allocate(shape, dtype)
