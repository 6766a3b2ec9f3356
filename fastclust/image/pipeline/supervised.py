"""The pipeline with labels: sample the marked pixels, measure their features, and train."""

from typing import Any

import numpy as np

from ..data import sampling
from ..data.components import fit_components
from ..data.source import ImageSource
from . import examples, network, validation
from .augmentation import augment
from .extractor import Extractor, Measured
from .features import colour_columns
from .fitting import finish, fit_extractor, fit_named_classifier
from .settings import Fitted, Settings

# These were chosen on half of the aerial images and photographs. A few strokes are fitted gently,
# so that one more changes little far from it. Marks in many places can bear a closer fit, and
# thin lines need one.
_GENTLE = network.Recipe(rate=0.01, decay=0.2, jitter=0.5, balance=0.2)
_CLOSE = network.Recipe(rate=0.02, decay=0.05, jitter=0.15, balance=0.2)
_MANY_STROKES = 300
# One marked slice tells little of the classes' shares. The features smooth enough along three axes.
_IN_VOLUMES = {"balance": 0.8, "jitter": 0.15}
# Training sees each pixel under changes that should not alter its class. Larger ones carry further
# to other images, and lose detail on this one. Both are in deviations.
_COLOUR_SHIFT, _CONTRAST_SHIFT = 0.1, 0.2
_CONTRAST_BETWEEN_IMAGES = 0.6
_TINT_BETWEEN_IMAGES = 2.0  # times the difference that a class shows between the training images
# Wide features overfit to the surroundings of a few strokes. Several images show more varied ones,
# so there strokes of half the usual length get this scale, and one more pass of smoothing.
_WIDE_SCALE, _PASSES_BETWEEN_IMAGES = 16, 4
_N_FOLDS, _FOLD_STEPS = 4, 150
_MAX_EXTRA_COMPONENTS = 32
_WIDEST_FOR_STROKES = 8  # with wider scales, Parzen windows learn where a stroke lies
_STROKE_OVER_SCALE = 2.5  # a wider scale would mostly measure what lies around a marked object
# Strokes of these lengths mark small objects, which get less smoothing. Shorter ones are dots.
_SHORT_STROKES, _PASSES_FOR_SMALL_OBJECTS = (3, 16), 1

Places = tuple[np.ndarray, np.ndarray]  # each pixel's image, and its indices there


def fit(
    images: list[ImageSource], labels: list[Any], extras: list[Any] | None, settings: Settings
) -> tuple[examples.Examples, Fitted]:
    drawn = examples.labelled(images, labels, settings)
    training, extractor = drawn.training, fit_extractor(drawn, settings)
    classes, components = training.classes, extractor.components
    if settings.n_components is None:
        colours = components.project(training.values, settings.n_threads)
        kept = validation.significant_components(colours, classes, components.variances)
        extractor = extractor._replace(components=components.keep(kept))
    if extras is not None:
        drawn, extractor = _add_extras(drawn, extractor, extras)
    measured = extractor.measure(drawn, training.positions, validation.balanced_ids(training))

    places = sampling.locate(drawn.images, training.positions)
    fit_classifier = _fit_network if settings.method == "auto" else _fit_named
    return drawn, fit_classifier(drawn, places, extractor, measured, settings)


def _fit_named(
    drawn: examples.Examples,
    places: Places,
    extractor: Extractor,
    measured: Measured,
    settings: Settings,
) -> Fitted:
    """Hold out cells so large that a held-out pixel is as far from labels as most others are."""
    training, span = drawn.training, validation.unlabelled_span(drawn, *places)
    groups = validation.split_lone_groups(
        validation.cells(*places, span), *places, training.classes
    )
    if settings.picks_scales:
        scales = validation.needed_scales(measured.table, training, groups, extractor, settings.rng)
        if span >= validation.FAR_SPAN:
            scales = tuple(scale for scale in scales if scale <= _WIDEST_FOR_STROKES)
        extractor, measured = extractor.with_scales(scales, measured)
    model = fit_named_classifier(
        measured.table, training.classes, groups, not extractor.scales, settings
    )
    return finish(drawn, training, measured, extractor, model, settings)


def _fit_network(
    drawn: examples.Examples,
    places: Places,
    extractor: Extractor,
    measured: Measured,
    settings: Settings,
) -> Fitted:
    training, classes, rng = drawn.training, drawn.training.classes, settings.rng
    # The network gets the same random numbers whatever the marks, so one more changes it little.
    own_rng = np.random.default_rng(rng.integers(2**63))
    strokes = validation.find_strokes(*places, classes, drawn.n_marked / len(classes))
    losses = validation.colour_losses(measured, classes, len(extractor.components.axes))
    is_narrow, has_many = losses > validation.NARROW, strokes.max() >= _MANY_STROKES
    # Users draw within objects, so the strokes' length tells how large those are.
    length = validation.stroke_length(strokes, places[1])
    is_several = _is_several(places[0])
    if settings.picks_scales:
        usual = length / _STROKE_OVER_SCALE / (2 if is_narrow.any() else 1)
        if is_several and 2 * usual >= _WIDE_SCALE:
            usual = max(usual, _WIDE_SCALE)
        usual = max(usual, 1) if len(extractor.aspect) < 3 else np.inf
        groups = validation.split_lone_groups(strokes, *places, classes)
        scales = validation.needed_scales(measured.table, training, groups, extractor, rng, usual)
        extractor, measured = extractor.with_scales(scales, measured)
    recipe = _CLOSE if has_many or is_narrow.any() else _GENTLE
    if len(extractor.aspect) == 3:
        recipe = recipe._replace(**_IN_VOLUMES)
    trainer = _prepare(measured.table, classes, places[0], extractor, recipe, own_rng)
    trials = validation.merge_repeated_marks(strokes, *places, classes)
    folds = validation.assign_folds(trials, trainer.codes, _N_FOLDS, rng)
    confusion = _cross_validate(trainer, measured.table, folds, settings)
    trainer = augment(trainer, measured.table, is_narrow, extractor, not has_many, own_rng)
    model = trainer.fit(own_rng, settings.n_threads)
    fitted = finish(drawn, training, measured, extractor, model, settings, losses)
    if _SHORT_STROKES[0] <= length < _SHORT_STROKES[1] and not has_many:
        fitted = fitted._replace(n_passes=_PASSES_FOR_SMALL_OBJECTS)
    elif is_several and _WIDE_SCALE in extractor.scales and len(extractor.aspect) < 3:
        fitted = fitted._replace(n_passes=_PASSES_BETWEEN_IMAGES)
    return fitted._replace(confusion=confusion)


def _prepare(
    table: np.ndarray,
    classes: np.ndarray,
    owners: np.ndarray,
    extractor: Extractor,
    recipe: network.Recipe,
    rng: np.random.Generator,
) -> network.Trainer:
    """Teach the network to rely on what stays the same between images, or between slices."""
    variances = extractor.components.variances
    n, columns = len(variances), colour_columns(len(variances), extractor.scales)
    is_texture = np.pad(columns < 0, (0, table.shape[1] - len(columns)))
    columns = np.pad(columns, (0, table.shape[1] - len(columns)), constant_values=-1)
    sizes, baselines = _COLOUR_SHIFT * np.sqrt(variances), np.full(len(columns), -1)
    if is_several := _is_several(owners):
        tints = _TINT_BETWEEN_IMAGES * _spread_between_images(table[:, :n], classes, owners)
        sizes[1:] = np.maximum(sizes, tints)[1:]  # brightness tells too much to give up
    if is_several or len(extractor.aspect) == 3:
        for component in range(n):  # differences between scales, which no tint changes
            own = np.flatnonzero(columns == component)
            baselines[own[1:]] = own[:-1]
            if 1 in extractor.scales:
                baselines[own[:5]] = own[1]
                baselines[own[1]] = -1
    shifts = (columns == np.arange(n)[:, None]) * sizes[:, None]
    contrast = _CONTRAST_BETWEEN_IMAGES if is_several else _CONTRAST_SHIFT
    shifts = np.vstack([shifts, contrast * is_texture * table[::8].std(axis=0)])
    recipe = recipe._replace(
        zoom=validation.zoom_for(table[:, :n], classes),
        least_spread=validation.spread_floor(table, classes),
    )
    return network.prepare(table, classes, baselines, shifts, recipe, rng)


def _is_several(owners: np.ndarray) -> bool:
    """Tell whether pixels, which are in the images' order, come from more than one image."""
    return bool(owners[0] != owners[-1])


def _spread_between_images(colours: np.ndarray, classes: np.ndarray, owners: np.ndarray) -> Any:
    """Return the deviation, by component, of a class's mean in one image from that in all."""

    def means_by(keys: np.ndarray) -> np.ndarray:
        codes = np.unique(keys, return_inverse=True)[1]
        sums = np.column_stack([np.bincount(codes, column) for column in colours.T])
        return (sums / np.bincount(codes)[:, None])[codes]

    return np.sqrt(2) * (means_by(owners << 32 | classes) - means_by(classes)).std(axis=0)


def _cross_validate(
    trainer: network.Trainer, table: np.ndarray, folds: np.ndarray, settings: Settings
) -> np.ndarray:
    """Return the confusion matrix of the pixels in the folds, each by a network that lacks it."""
    confusion = np.zeros((len(trainer.classes),) * 2, np.int64)
    if len(names := np.unique(folds[folds >= 0])):
        subsets = folds != names[:, None]
        models = trainer.fit_each(subsets, _FOLD_STEPS, settings.rng, settings.n_threads)
        for is_used, model in zip(subsets, models, strict=True):
            predicted = model.predict_proba(table[~is_used]).argmax(axis=1)
            np.add.at(confusion, (trainer.codes[~is_used], predicted), 1)
    return confusion


def _add_extras(
    drawn: examples.Examples, extractor: Extractor, extras: list[np.ndarray]
) -> tuple[examples.Examples, Extractor]:
    """Reduce the user's own features to their principal components."""
    tables = [extra.reshape(-1, extra.shape[-1]) for extra in extras]
    step = sum(map(len, tables)) // examples.BAND_SAMPLE + 1
    components = fit_components(np.concatenate([t[::step] for t in tables]), _MAX_EXTRA_COMPONENTS)
    scenes = [
        scene._replace(extra=components.project(extra, extractor.n_threads))
        for scene, extra in zip(drawn.scenes, extras, strict=True)
    ]
    return drawn._replace(scenes=scenes), extractor._replace(extra_components=components)
