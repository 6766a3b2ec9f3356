"""Small regions of a label image."""

import numpy as np

from .. import _kernels


def absorb_specks(labels: np.ndarray, min_size: int) -> np.ndarray:
    """Give each region of under `min_size` pixels the label of its largest neighbour.

    Pixels connect by their sides. Label 0 stays, and so does a speck that only 0 surrounds.
    """
    if labels.size >= 2**31:
        raise ValueError("min_size needs an image of under 2^31 pixels. Leave it at 0.")
    volume = labels.astype(np.int32, order="C").reshape((1,) * (3 - labels.ndim) + labels.shape)
    while _kernels.specks.absorb(volume, min(min_size, labels.size + 1)):
        pass
    return volume.reshape(labels.shape).astype(labels.dtype)
