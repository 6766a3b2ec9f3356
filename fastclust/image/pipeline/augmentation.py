"""Made-up training pixels of the kinds that nobody marks, each from two pixels that were marked.

People draw within objects. A network that has seen no border takes the contrast near one for a
texture, and puts a halo around each object, which every further stroke moves about.
"""

import numpy as np
from scipy.special import ndtr

from ..options import CURVATURE
from .extractor import Extractor
from .network import Trainer

# The weight of each kind, against 1 for the marks, and the range of the second pixel's part in it.
_BORDER_WEIGHT = 0.5
_BLEND_WEIGHT, _BLEND_PARTS = 0.5, (0.2, 0.65)  # more leaves less to texture
_DILUTION_WEIGHT, _DILUTION_PARTS = 0.07, (0.25, 0.55)  # more joins lines, and widens them
_N_ROWS = 2048  # of each kind
_BELL = 0.6  # the deviation of a scale's bell, in that scale
_ENCLOSURES = (0.7, 1.5)  # the other class's share around a pixel, over that at a straight border


def augment(
    trainer: Trainer,
    table: np.ndarray,
    is_narrow: np.ndarray,
    extractor: Extractor,
    are_inside: bool,
    rng: np.random.Generator,
) -> Trainer:
    """Add pixels near a border and, if all the marks `are_inside` objects, two more kinds.

    A blend has its own colour and in part another class's surroundings. Where a narrow class is
    thinner than a pixel, it is diluted by the class around it.
    """
    codes, n = trainer.codes, len(extractor.components.axes)
    if is_narrow.all():
        return trainer
    narrow, evenly = is_narrow[codes], 1 / np.bincount(codes)[codes]
    wide = trainer.weights * ~narrow

    def pairs(*weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own, other = (rng.choice(len(p), _N_ROWS, p=p / p.sum()) for p in weights)
        return table[own], table[other], codes[own]

    def mix(rows: np.ndarray, others: np.ndarray, parts: tuple[float, float]) -> None:
        rows += rng.uniform(*parts, (_N_ROWS, 1)).astype(np.float32) * (others - rows)

    if extractor.scales and are_inside:
        rows, others, classes = pairs(wide, (1 + 2 * narrow) * evenly)
        around = np.s_[:, n : extractor.width]
        mix(rows[around], others[around], _BLEND_PARTS)
        trainer = trainer.with_rows(rows, classes, _BLEND_WEIGHT)
    if extractor.scales:
        rows, others, classes = pairs(wide, evenly)
        farthest = max(*extractor.scales, 2)
        distances = np.exp(rng.uniform(np.log(0.5), np.log(farthest), (_N_ROWS, 1)))
        enclosures = rng.uniform(*_ENCLOSURES, (_N_ROWS, 1))
        move_to_border(rows, others, n, extractor.scales, distances, enclosures)
        trainer = trainer.with_rows(rows, classes, _BORDER_WEIGHT)
    if narrow.any() and are_inside:
        rows, others, classes = pairs(narrow * evenly, wide)
        mix(rows, others, _DILUTION_PARTS)
        trainer = trainer.with_rows(rows, classes, _DILUTION_WEIGHT)
    return trainer


def move_to_border(
    rows: np.ndarray,
    others: np.ndarray,
    n_components: int,
    scales: tuple[int, ...],
    distances: np.ndarray,
    enclosures: np.ndarray,
) -> None:
    """Give `rows` the features that they would have at some distances from regions like `others`.

    If a share f of a scale's bell lies over the border, and the means differ by a step, then
    variance = (1 - f) own + f other + f (1 - f) step^2. The step also adds to the roughness.
    """
    n = start = n_components
    distances, enclosures = distances.T.astype(np.float32), enclosures.T.astype(np.float32)
    for scale in scales:
        columns = slice(start, start := start + (3 * n if scale == 1 else 2 * n + 1))
        own, other = rows[:, columns].T.copy(), others[:, columns].T.copy()
        bell = _BELL * max(scale, 1.5)
        share = np.minimum(enclosures * ndtr(-distances / bell), 0.9)
        step = other[:n] - own[:n]
        moved = own + share * (other - own)
        if scale == 1:  # the line of seven pixels that points at the border has some beyond it
            beyond = np.clip(3.5 - distances, 0, 3) / 7 * step
            moved[n:] = own[n:] + np.vstack([np.maximum(beyond, 0), np.minimum(beyond, 0)])
        elif scale != CURVATURE:
            own, other = np.square(own[n:]), np.square(other[n:])  # deviations, and the roughness
            variances = (1 - share) * (np.square(own[:n]) + share * np.square(step))
            moved[n:-1] = np.sqrt(np.sqrt(variances + share * np.square(other[:n])))
            on_border = enclosures * np.exp(-np.square(distances / bell) / 2) / (2 * bell)
            moved[-1] = np.sqrt(own[n] + share * (other[n] - own[n]) + on_border * np.abs(step[0]))
        rows[:, columns] = moved.T
