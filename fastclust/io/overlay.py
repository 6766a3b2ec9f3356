"""Show labels over the image that they came from."""

import numpy as np
from PIL import Image

from ..image.pixels import Pixels

_STRETCH_PERCENTILES = (2, 98)
_STRETCH_SAMPLE = 100_000


def blend(
    pixels: Pixels, labels: np.ndarray, palette: np.ndarray, alpha: float = 0.5
) -> np.ndarray:
    """Return 8-bit RGB: the image, tinted with `palette[i]` wherever the label is `i + 1`."""
    picture = Image.fromarray(to_rgb(pixels))
    tint = Image.fromarray(labels.astype(np.uint8, copy=False))
    opacity = tint.point([0] + [round(255 * alpha)] * 255)
    tint.putpalette(bytes(3) + palette.tobytes())
    return np.asarray(Image.composite(tint.convert("RGB"), picture, opacity))


def to_rgb(pixels: Pixels) -> np.ndarray:
    """Return 8-bit grey and RGB as they are. Of other images, stretch three bands or their mean."""
    values, mask = pixels
    n_bands = values.shape[-1]
    if values.dtype != np.uint8 or n_bands not in (1, 3):
        shown = values if n_bands == 3 else values.mean(axis=-1, keepdims=True, dtype=np.float32)
        seen = shown.reshape(-1, shown.shape[-1]) if mask is None else shown[mask]
        sample = seen[:: len(seen) // _STRETCH_SAMPLE + 1]
        low, high = np.percentile(sample, _STRETCH_PERCENTILES) if len(sample) else (0, 1)
        levels = (shown.clip(low, high) - low) * (255 / ((high - low) or 1))
        values = np.nan_to_num(levels).round().astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(values, (*values.shape[:2], 3)))
