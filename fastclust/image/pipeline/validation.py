"""What the training pixels call for: which components, which scales, how much smoothing.

Pixels of one stroke are near copies, and would vouch for each other. So tests hold out whole
strokes, and count each class alike, however little of it was marked.
"""

from functools import cache
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtri

from ...classify.bandwidths import SCALE_TIMES_BANDWIDTH, held_out, scott_bandwidth
from ...classify.bayes import GaussianBayes
from ..data import sampling
from ..data.sampling import Sample
from .examples import Examples
from .extractor import Extractor, Measured
from .features import count_features

_FAINT = 0.1  # of the first component's variance
_CHANCE = 1e-3
_SMALLEST_CELL = 8
_COVER = 0.6
_SHARED_MARKS = 0.8  # under 1, since each image's pixels are sampled, and clouds hide some
FAR_SPAN = 64  # labels this far apart are strokes, or lie in one part of the image
_N_QUERIES, _N_WINDOWS = 384, 1280  # the held-out pixels, and those that classify them
_LONGEST_STROKE = 256  # labels that cover the image are held out in squares of this side
_CLEAR_DISTANCE, _MAX_ZOOM = 0.5, 20  # the first is in deviations of the image's colours
# In the same unit: a higher floor on the features' spread trusts faint features less.
_SPREAD_FLOORS = (0.02, 0.15)
_CLEAR_GAP = 1.5  # between two classes' means, in deviations of the difference of two pixels
_FEW_ERRORS = 0.01
_STANDARD_ERRORS = 2  # by which more scales must be better, with each stroke as one trial
# A class's width shows in how much of its recall is lost if pixels take their neighbours' class.
NARROW = 0.25  # a class that loses more is not smoothed
_STRIDES = ((NARROW, 1), (0.12, 2), (-np.inf, 4))  # by the greatest loss


def significant_components(
    colours: np.ndarray, classes: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Mark the components that are strong, or in which some class differs from the whole image.

    The rest are noise, whose local means would seem to tell a few dabs of paint apart.
    """
    squares = []
    for name in np.unique(classes):
        scores = colours[classes == name] / np.sqrt(variances)
        shift, widening = scores.mean(axis=0), ((scores**2).mean(axis=0) - 1) / np.sqrt(2)
        squares += [len(scores) * shift**2, len(scores) * widening**2]
    is_beyond_chance = np.sum(squares, axis=0) > chdtri(len(squares), _CHANCE)
    return np.asarray(is_beyond_chance | (variances >= _FAINT * variances[0]))


def balanced_ids(sample: Sample) -> np.ndarray:
    """Return the places of some of the pixels, equally many of each class as far as it has them."""
    order = np.argsort(sample.ranks)
    classes, names = sample.classes[order], np.unique(sample.classes)
    quota = max(_N_QUERIES // len(names), 16)
    return np.sort(np.concatenate([order[classes == name][:quota] for name in names]))


def cells(owners: np.ndarray, indices: np.ndarray, side: int) -> np.ndarray:
    """Number the square cells in which the pixels `indices[axis, i]` of the images `owners` lie."""
    return np.unique(_keys(owners, indices // side)[0], return_inverse=True)[1]


def find_strokes(
    owners: np.ndarray, indices: np.ndarray, classes: np.ndarray, sparseness: float
) -> np.ndarray:
    """Number the connected strokes and polygons, from a sample of 1 in `sparseness` of them.

    Pixels of a class connect if they lie in cells that touch, and cells are sized to hold a few.
    """
    side = int(2 * max(sparseness, 1) ** (1 / len(indices)) + 0.5)
    squares = cells(owners, indices, max(_LONGEST_STROKE, side))
    layers = np.unique(squares << 32 | classes, return_inverse=True)[1]
    keys, steps = _keys(layers, indices % max(_LONGEST_STROKE, side) // side + 1)
    keys, places = np.unique(keys, return_inverse=True)
    moves = np.array(list(product((-1, 0, 1), repeat=len(indices)))) @ steps
    wanted = keys + moves[moves > 0, None]
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    ends = np.nonzero(keys[found] == wanted)[1], found[keys[found] == wanted]
    graph = coo_array((np.ones(len(ends[0])), ends), shape=(len(keys),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1][places], np.intp)


def merge_repeated_marks(
    strokes: np.ndarray, owners: np.ndarray, indices: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """Give one number to a stroke and its copies on other images, such as other dates of a scene.

    Images share their marks if most of one's marked cells have the same class on an earlier one.
    """
    keys = _keys(classes.astype(np.int64), indices // _SMALLEST_CELL)[0]
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    twins = firsts[places]  # the pixels are in the images' order
    is_repeat = owners[twins] != owners
    is_shared = np.bincount(owners, is_repeat) > _SHARED_MARKS * np.bincount(owners)
    copies = np.flatnonzero(is_repeat & is_shared[owners])
    if not len(copies):
        return strokes
    ends = strokes[copies], strokes[twins[copies]]
    graph = coo_array((np.ones(len(copies)), ends), shape=(strokes.max() + 1,) * 2)
    return np.asarray(connected_components(graph, directed=False)[1][strokes], np.intp)


def split_lone_groups(
    groups: np.ndarray, owners: np.ndarray, indices: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """Cut a class that has too few groups to hold one out into cells, as large as will do."""
    groups = groups.copy()
    for name in np.unique(classes):
        members, side = np.flatnonzero(classes == name), _LONGEST_STROKE
        while side > 1 and len(np.unique(groups[members])) < 3:
            side //= 2
            groups[members] = groups.max() + 1 + cells(owners[members], indices[:, members], side)
    return groups


def assign_folds(
    strokes: np.ndarray, codes: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Deal each class's strokes out among the folds. A class's only stroke is in none, or -1."""
    owners = np.zeros(strokes.max() + 1, np.intp)
    owners[strokes] = codes
    order = np.lexsort((rng.random(len(owners)), owners))
    folds = np.argsort(order) % n_folds
    return np.where(np.bincount(owners)[owners] > 1, folds, -1)[strokes]


def unlabelled_span(drawn: Examples, owners: np.ndarray, indices: np.ndarray) -> int:
    """Return the side of the smallest cells in which most of the images' pixels find a label."""
    others = sampling.locate(drawn.images, drawn.anywhere.positions[:512])
    is_marked = np.isin(others[0], owners)
    images, places = (
        np.append(owners, others[0][is_marked]),
        np.hstack([indices, others[1][:, is_marked]]),
    )
    side = _SMALLEST_CELL
    while is_marked.any():
        keys = _keys(images, places // side)[0]
        if np.isin(keys[len(owners) :], keys[: len(owners)]).mean() >= _COVER:
            break
        side *= 2
    return side


def needed_scales(
    table: np.ndarray,
    training: Sample,
    groups: np.ndarray,
    extractor: Extractor,
    rng: np.random.Generator,
    usual: float = np.inf,
) -> tuple[int, ...]:
    """Return the fewest scales with which held-out pixels are almost all right.

    Failing that, return those up to `usual`, or all if that is clearly better. Wide scales blur
    borders and thin lines, so they must earn their place. Parzen windows judge, since they need no
    training.
    """
    queries = balanced_ids(training)
    others = rng.permutation(np.setdiff1d(np.arange(len(table)), queries, assume_unique=True))
    ids = np.append(queries, others[: max(_N_WINDOWS - len(queries), 0)])
    codes, tags = (np.unique(a[ids], return_inverse=True)[1] for a in (training.classes, groups))
    scores = table[ids] - table[0]
    scores /= np.maximum(scores.std(axis=0), 1e-4)
    weights = 1 / np.bincount(codes[: len(queries)])[codes[: len(queries)]]
    scales, n_components = extractor.scales, len(extractor.components.axes)

    @cache
    def error(count: int) -> float:
        part = scores[:, : count_features(n_components, scales[:count])]
        scale = np.float32(2 * SCALE_TIMES_BANDWIDTH / scott_bandwidth(*part.shape))
        shares, _ = held_out(
            part * scale, codes, tags, np.arange(len(queries)), extractor.n_threads
        )
        return float(np.average(shares < 0.5, weights=weights))

    # If the first two scales err this much, none will be almost always right.
    is_hopeful = error(min(len(scales), 2)) <= 10 * _FEW_ERRORS
    for count in range(len(scales) if is_hopeful else 1):
        if error(count) <= _FEW_ERRORS:
            return scales[:count]
    count = sum(scale <= usual for scale in scales)
    if count < len(scales):
        n_trials, least = len(np.unique(tags[: len(queries)])), error(len(scales))
        if error(count) <= least + _STANDARD_ERRORS * np.sqrt(least * (1 - least) / n_trials):
            return scales[:count]
    return scales


def zoom_for(colours: np.ndarray, classes: np.ndarray) -> float:
    """Return how much to magnify features so that classes of clearly different colour stand apart.

    Beside one very bright class, such as cloud, the others are close in the image's deviations.
    """
    groups = [colours[classes == name] for name in np.unique(classes)]
    means = np.array([group.mean(axis=0) for group in groups])
    scatters = np.array([group.var(axis=0).sum() for group in groups])
    squares = np.square(means[:, None] - means).sum(axis=2)
    closest = np.sqrt(
        squares.min(initial=np.inf, where=squares > 4 * (scatters[:, None] + scatters))
    )
    return float(np.clip(_CLEAR_DISTANCE / closest, 1, _MAX_ZOOM))


def spread_floor(table: np.ndarray, classes: np.ndarray) -> float:
    """Return the highest floor on the features' spread under which distinct classes stay so.

    A few polygons differ in faint features by chance. Those count only where no others will do.
    """
    groups = [table[classes == name] for name in np.unique(classes)]
    means, variances = (np.array([f(g, axis=0) for g in groups]) for f in (np.mean, np.var))
    least = np.inf
    for mean, variance in zip(means, variances, strict=True):
        gaps = np.abs(means - mean)
        widest = (gaps * (gaps > _CLEAR_GAP * np.sqrt(variances + variance))).max(axis=1)
        least = widest.min(initial=least, where=widest > 0)
    return float(np.clip(least / 2, *_SPREAD_FLOORS))


def stroke_length(strokes: np.ndarray, indices: np.ndarray) -> float:
    """Return the longest side of the bounding box of a typical marked pixel's stroke."""
    order = np.argsort(strokes, kind="stable")
    firsts, places = np.flatnonzero(np.diff(strokes[order], prepend=-1)), indices[:, order]
    sides = np.maximum.reduceat(places, firsts, 1) - np.minimum.reduceat(places, firsts, 1)
    return float(np.median(sides.max(axis=0)[strokes])) + 1


def colour_losses(measured: Measured, classes: np.ndarray, n_components: int) -> np.ndarray:
    """Return `recall_losses` by colour alone. Wider features would hide that a class is thin."""
    colours = measured._replace(
        table=measured.table[:, :n_components], ring=measured.ring[..., :n_components]
    )
    ids = measured.ids
    judge = GaussianBayes(n_threads=1).fit(colours.table[ids], classes[ids])
    return recall_losses(judge, colours, classes)


def recall_losses(classifier: Any, measured: Measured, classes: np.ndarray) -> np.ndarray:
    """Return by class the recall that is lost if each pixel takes the class of its ring."""
    count, n_around, width = measured.ring.shape
    codes = np.searchsorted(classifier.classes_, classes[measured.ids])
    own = classifier.predict_proba(measured.table[measured.ids])
    around = classifier.predict_proba(measured.ring.reshape(-1, width)).reshape(count, n_around, -1)
    lost = (own.argmax(axis=1) == codes) * 1.0 - (around.sum(axis=1).argmax(axis=1) == codes)
    sizes = np.bincount(codes, minlength=len(classifier.classes_))
    # A class too rare to have been tested is taken as narrow, which is the safe side.
    return np.where(sizes, np.bincount(codes, lost, len(sizes)) / np.maximum(sizes, 1), 1)


def stride_for(losses: np.ndarray) -> int:
    return next(stride for loss, stride in _STRIDES if losses.max() > loss)


def _keys(layers: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number each place, with room for one more along each axis. Also return the axes' steps."""
    steps = np.cumprod([1, *(indices.max(axis=1)[::-1] + 2)])[::-1]
    return layers * steps[0] + (steps[1:, None] * indices).sum(axis=0), steps[1:]
