"""The layout that stencils work in: each class or channel is one flat, padded plane."""

import itertools
import math

import numpy as np
from numpy.typing import DTypeLike

from ... import _kernels

_VECTOR = 16


class Layout:
    """Planes for an image of some shape, in which neighbours up to `reach` away can be read.

    Padding is 0 in every plane, as are the pixels where `mask` is False.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        reach: int,
        mask: np.ndarray | None,
        dtype: DTypeLike,
        n_threads: int,
    ) -> None:
        self.shape, self.mask, self.dtype = shape, mask, dtype
        self.axes = [axis for axis, length in enumerate(shape) if length > 1]
        self.padded = tuple(
            length + reach * (axis in self.axes[1:]) for axis, length in enumerate(shape)
        )
        self.strides = [math.prod(self.padded[axis + 1 :]) for axis in self.axes]
        self.margin = _whole_vectors(reach * sum(self.strides))
        # An odd number of cache lines keeps the planes from competing for the same sets.
        self.length = 2 * self.margin + (_whole_vectors(math.prod(self.padded)) | _VECTOR)
        self.valid = self.lay_out(np.broadcast_to(np.ones(1, dtype), (1, *shape)), n_threads)

    def new(self, count: int) -> np.ndarray:
        """Return planes for a kernel to fill. Its threads then share the cost of fresh memory."""
        return np.empty((count, self.length), self.dtype)

    def clear_margins(self, planes: np.ndarray) -> None:
        planes[:, : self.margin] = planes[:, self.margin + math.prod(self.padded) :] = 0

    def view(self, planes: np.ndarray) -> np.ndarray:
        """Return the pixels of some planes, with the shape (planes, *shape)."""
        return self._body(planes)[:, *map(slice, self.shape)]

    def lay_out(
        self, values: np.ndarray, n_threads: int, places: np.ndarray | None = None, spare: int = 0
    ) -> np.ndarray:
        """Copy an array of shape (count, *shape) into planes, and add `spare` new ones.

        With `places`, copy `values[:, places]`. The places outside the mask must be -1.
        """
        planes = self.new(len(values) + spare)
        with np.errstate(over="ignore"):  # a masked pixel may hold anything
            source = _four_axes(np.require(values, self.dtype, "A"))
        target = _four_axes(self.view(planes[: len(values)]))
        _kernels.planes.fill(source, as_flags(self.mask), places, None, target, n_threads)
        self.clear_margins(planes)
        for axis, length in enumerate(self.shape, 1):
            self._body(planes)[*[slice(None)] * axis, length:] = 0
        return planes

    def neighbours(self) -> np.ndarray:
        """Return the offsets of the 8 neighbours in an image, or the 26 in a volume."""
        moves = itertools.product(*[(-stride, 0, stride) for stride in self.strides])
        return np.array([sum(move) for move in moves if any(move)], np.intp)

    def _body(self, planes: np.ndarray) -> np.ndarray:
        body = planes[:, self.margin : self.margin + math.prod(self.padded)]
        return body.reshape(len(planes), *self.padded)


def normalise(supports: np.ndarray, out: np.ndarray, n_threads: int) -> None:
    """Fill out[..., class] with a view of planes, scaled to sum to 1. No support is a tie."""
    is_direct = out.dtype == supports.dtype
    shares = out if is_direct else np.empty(out.shape, supports.dtype)
    target = _four_axes(np.moveaxis(shares, -1, 0))
    _kernels.planes.normalise(_four_axes(supports), target, n_threads)
    if not is_direct:
        out[...] = shares


def restore(
    planes: np.ndarray, values: np.ndarray, shares: np.ndarray, places: np.ndarray, n_threads: int
) -> None:
    """Move each pixel of a view of planes the part `shares[place]` toward `values[:, place]`."""
    _kernels.planes.fill(_four_axes(values), None, places, shares, _four_axes(planes), n_threads)


def distances(values: np.ndarray, planes: np.ndarray, n_threads: int) -> np.ndarray:
    """Return each pixel's distance between float32 values[channel, ...] and a view of planes."""
    out = np.empty(planes.shape[1:], np.float32)
    _kernels.planes.measure(_four_axes(values), _four_axes(planes), out, n_threads)
    return out


def decide(supports: np.ndarray, names: np.ndarray, labels: np.ndarray, n_threads: int) -> None:
    """Fill `labels` with `names[supports.argmax(axis=0)]`, for a view of float32 planes."""
    names = np.ascontiguousarray(names)
    _kernels.planes.decide(_four_axes(supports), names, _four_axes(labels[None]), n_threads)


def as_flags(mask: np.ndarray | None) -> np.ndarray | None:
    """Return a mask as the kernels take it."""
    return None if mask is None else np.ascontiguousarray(mask).view(np.uint8)


def _four_axes(planes: np.ndarray) -> np.ndarray:
    return planes[:, *[None] * (4 - planes.ndim)]


def _whole_vectors(count: int) -> int:
    return count + -count % _VECTOR
