"""The pipeline without labels: cluster a sample, and train a classifier on those clusters."""

import numpy as np

from ..._core.distance.nearest import nearest
from ..data import sampling
from ..data.sampling import Sample
from ..data.source import ImageSource
from ..options import CURVATURE
from . import clustering, examples, network, validation
from .extractor import Extractor, Measured
from .fitting import class_means, finish, fit_extractor, fit_named_classifier
from .settings import Fitted, Settings

_WIDEST_SCALE = 8  # clusters are found in smoothed colours, which reach no further
_MIXTURE_PIXELS = 4096
_PIXELS_FOR_WIDTHS = 1024
_STRETCH = 0.75  # 0 leaves faint columns as they are, and 1 gives all the same spread
_LEAST_NOISE = 0.05  # in deviations of the image's colours
# Clusters have exact borders, which more noise or decay would blur.
_RECIPE = network.Recipe(rate=0.02, decay=0.05, jitter=0.03, balance=0.25)

Clustered = tuple[Extractor, Sample, Measured]


def fit(images: list[ImageSource], settings: Settings) -> tuple[examples.Examples, Fitted]:
    drawn = examples.unlabelled(images, examples.MAX_TRAINING_PIXELS, settings)
    extractor, found = fit_extractor(drawn, settings), None
    if settings.method == "auto" and settings.picks_scales and len(extractor.components.axes) == 1:
        found = _by_mixture(drawn, extractor._replace(scales=(1,)), settings)
    extractor, training, measured = found or _by_clusters(drawn, extractor, settings)

    groups = np.empty(0)
    if not found and (settings.picks_scales or settings.method != "auto"):
        places = sampling.locate(drawn.images, training.positions)
        cells = validation.cells(*places, validation.unlabelled_span(drawn, *places))
        groups = validation.split_lone_groups(cells, *places, training.classes)
    if not found and settings.picks_scales:
        scales = validation.needed_scales(measured.table, training, groups, extractor, settings.rng)
        extractor, measured = extractor.with_scales(scales, measured)
    table, d = measured.table, measured.table.shape[1]
    if settings.method == "auto":
        no_baselines, no_shifts = np.full(d, -1), np.empty((0, d))
        trainer = network.prepare(
            table, training.classes, no_baselines, no_shifts, _RECIPE, settings.rng
        )
        classifier = trainer.fit(settings.rng, settings.n_threads)
    else:
        classifier = fit_named_classifier(table, training.classes, groups, True, settings)
    fitted = finish(drawn, training, measured, extractor, classifier, settings)
    if found and fitted.narrow_classes:  # the detail is real, and the spatial prior has sufficed
        fitted = fitted._replace(narrow_classes=tuple(classifier.classes_.tolist()))
    return drawn, fitted


def _by_mixture(
    drawn: examples.Examples, extractor: Extractor, settings: Settings
) -> Clustered | None:
    """Cluster a grey image by brightness, unless it has few levels or is mostly texture."""
    training = drawn.anywhere.first(_MIXTURE_PIXELS)
    enough = 4 * (settings.n_classes or clustering.MAX_AUTO_CLASSES)
    if examples.count_distinct(training.values, enough) < enough:
        return None
    measured = extractor.measure(drawn, training.positions, np.arange(len(training.positions)))
    values, neighbours = measured.table[:, 0], measured.adjacent[..., 0]
    if not clustering.is_smooth(values, neighbours):
        return None
    count = clustering.count_classes(measured.table[:, :2], training.values, settings)
    clusters = clustering.fit_mixture(values, neighbours, count, settings)
    return extractor, _numbered(training, clusters, count, settings), measured


def _by_clusters(drawn: examples.Examples, extractor: Extractor, settings: Settings) -> Clustered:
    """Cluster the smoothed colours or, if the user names them, the features."""
    training, n_passes = drawn.training, None
    if settings.picks_scales:
        scales = tuple(s for s in extractor.scales if s <= _WIDEST_SCALE and s != CURVATURE)
        extractor, n_passes = extractor._replace(scales=scales), settings.n_passes
    ids = np.sort(np.argsort(training.ranks)[:_PIXELS_FOR_WIDTHS])
    measured = extractor.measure(drawn, training.positions, ids, n_passes)
    table = measured.table if measured.smoothed is None else _balance(measured.smoothed)
    count = clustering.count_classes(table, training.values if n_passes else table, settings)
    prototypes, owners = clustering.cluster(table, count, settings)
    clusters = owners[nearest(table, prototypes, n_threads=settings.n_threads)[0]]
    return extractor, _numbered(training, clusters, count, settings), measured


def _numbered(training: Sample, clusters: np.ndarray, count: int, settings: Settings) -> Sample:
    found = np.unique(clusters)
    colours = class_means(training.values, clusters, found)
    return training._replace(
        classes=clustering.number_classes(found, colours, count, settings)[clusters]
    )


def _balance(table: np.ndarray) -> np.ndarray:
    """Stretch the faint columns of the smoothed colours, as far as they stand out from the noise.

    Otherwise brightness alone would decide the classes of most photographs.
    """
    spreads = np.hypot(table.std(axis=0), max(np.median(table[:, -1]), _LEAST_NOISE))
    return table * (spreads.max() / spreads) ** _STRETCH
