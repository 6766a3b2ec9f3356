"""The estimator that learns an image's classes. The steps are in `pipeline`."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._concurrency import reads, trains
from .._core.runtime.threads import resolve_threads
from .._core.validation import as_generator, check_integer
from .._core.warning import warn
from .._estimator import Estimator
from . import inputs, options, relaxation, state
from .data import dask
from .data.axes import ChannelAxis
from .data.scene import Scene
from .data.source import ImageSource, as_layer
from .data.tiles import Box, Tile
from .data.units import check_units
from .pipeline import lazy, plain, supervised, unsupervised
from .pipeline.examples import Examples
from .pipeline.extractor import Extractor
from .pipeline.predict import Labeller, with_threads
from .pipeline.results import Job, Labelled
from .pipeline.settings import Settings
from .pipeline.sieve import check_sieve_limit


class ImageSegmenter(Estimator):
    """Labels every pixel of an image or volume by its colour and the texture around it.

    With `labels`, `fit` learns those classes. Without, it finds classes by clustering a sample of
    the pixels, and trains the classifier on them. Classes count from 1, and 0 is unlabelled or no
    data. A pixel has no data where `mask` is False, where any channel is NaN, masked or a fill
    value such as -9999, and where a Pillow image is transparent.

    A memmap, or a Zarr, HDF5 or Dask array, may be larger than memory, and so may its labels and
    mask. Results for a Dask image are lazy Dask arrays.

    Parameters
    ----------
    n_classes : int or "auto", default="auto"
        How many classes to find when there are no labels. "auto" picks 2 to 8 by a validity index.
    method : str, default="auto"
        "auto" is a small neural network, the most accurate. One classifier: "parzen", "bayes",
        "lloyd", "lvq", "fcm" (fuzzy membership) or "som". All six, fused: "sugeno", "topsis" (the
        fuzzy multi-criteria decision), "mean", "product" or "vote". "bayes" with a published
        relaxation: "probabilistic" or "cognitive_map". Plain clustering, which takes no labels:
        "kmeans" and "multilevel" (fuzzy c-means on blocks). Without labels "fcm" and "som" are
        plain clustering too.
    features : "auto", "colour", "texture" or sequence of int, default="auto"
        "colour" is the pixel alone. "texture" adds the local mean, deviation and roughness at
        scales of 2, 8 and 32 pixels (2 and 8 in volumes). A sequence names the scales, each a
        power of two up to 256, where 1 finds thin lines, or 3 for the curvature along each axis.
        "auto" takes as few scales as tell the classes apart, and is "colour" for plain
        clustering.
    relaxation : {"auto", "guided", "probabilistic", "cognitive_map", "none"}, default="auto"
        How neighbours revise each other; see `relax`. "guided" smooths, but not across the
        image's edges, and spares sure pixels and narrow classes. "auto" is "guided", or "none"
        for plain clustering, or the rule that `method` names.
    shading : "auto" or bool, default="auto"
        Divide out smooth shading, such as a vignette or an MRI bias field, which is estimated anew
        for each image. "auto" does so if it clearly tightens the classes, but not for plain
        clustering.
    spacing : sequence of float, optional
        A pixel's or voxel's size along each axis, in any unit.
    min_size : int, default=0
        A region of fewer pixels joins its largest neighbour.
    n_components : int or "auto", default="auto"
        Reduce the bands to this many principal components. "auto" keeps up to 8, without the faint
        ones in which no class of `labels` differs from the whole image.
    stride : int or "auto", default="auto"
        Classify every `stride`-th pixel along each axis, and each pixel whose colour is unlike
        those around it; the rest copy the most similar one. 1 classifies all. "auto" is 1 for
        colour alone or up to 65,536 pixels, and else 1, 2 or 4 by the narrowest class.
    tile_size : int or "auto", default="auto"
        The side of the tiles, in pixels. It sets the memory in use, and not the result.
    channel_axis : int, None or "auto", default="auto"
        The axis of an array that holds the channels, or None for a grey image or volume.
    random_state : int, Generator or RandomState, default=0
        Seeds the samples of pixels, the clustering and the training of the classifier.
    n_threads : int, optional
        By default, all the cores that the process may use. The result does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_ : array of shape (n_classes_,)
        The numbers in `labels`, or 1, 2, ... from dark to light.
    n_classes_ : int
        The number of classes that were learnt or found.
    n_channels_ : int
        The number of the image's channels, with any `empty_bands_`.
    colours_ : array of shape (n_classes_, n_channels_)
        Each class's mean over its training pixels, of which there are about 16,384 at most.
    confusion_matrix_ : array of shape (n_classes_, n_classes_), or None
        Counts of marked pixels, by true class in rows and predicted class in columns, each
        predicted without its own stroke. A class of one stroke has a row of zeros. It is None
        without labels, and for a named `method`.
    recall_ : array of shape (n_classes_,), or None
        The share of each row of `confusion_matrix_` that is right; NaN for a row of zeros.
    narrow_classes_ : tuple of int
        The classes that smoothing would erase, and so leaves alone.
    shading_ : bool
        Whether the model divides out shading.
    fill_values_ : tuple of float
        The undeclared values that the fit met and took as no data.
    empty_bands_ : tuple of int
        The channels, from 0, that held no data. They are left out, also of `colours_`.
    classifier_ : object with predict_proba
        The fitted classifier, which takes pixels' features and not images.
    scales_ : tuple of int
        The scales of texture in use, numbered as in `features`. Empty for colour alone.
    relaxation_ : str
        The rule in use: `relaxation`, or the one that "auto" chose.
    stride_ : int
        The stride in use: `stride`, or the one that "auto" chose.

    Examples
    --------
    >>> import numpy as np
    >>> from fastclust import ImageSegmenter
    >>> image = np.array([[10, 12, 200, 205], [11, 9, 198, 203]])
    >>> ImageSegmenter().fit(image, [[7, 0, 0, 0], [0, 0, 0, 3]]).predict(image)
    array([[7, 7, 3, 3],
           [7, 7, 3, 3]], dtype=uint8)
    """

    _saved = state.FIELDS

    def __init__(
        self,
        n_classes: int | str = "auto",
        *,
        method: str = "auto",
        features: str | Sequence[int] = "auto",
        relaxation: str | None = "auto",
        shading: str | bool = "auto",
        spacing: Sequence[float] | None = None,
        min_size: int = 0,
        n_components: int | str = "auto",
        stride: int | str = "auto",
        tile_size: int | str = "auto",
        channel_axis: ChannelAxis = "auto",
        random_state: Any = 0,
        n_threads: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_classes = n_classes
        self.method = method
        self.features = features
        self.relaxation = relaxation
        self.shading = shading
        self.spacing = spacing
        self.min_size = min_size
        self.n_components = n_components
        self.stride = stride
        self.tile_size = tile_size
        self.channel_axis = channel_axis
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    @trains
    def fit(
        self, image: Any, labels: Any = None, *, mask: Any = None, extra_features: Any = None
    ) -> Self:
        """Learn the classes of an image, or of a list of images of any sizes.

        Parameters
        ----------
        image : array-like or PIL.Image.Image, or a list of them
            An image or a volume with any number of channels. In a list, all have the same channels.
        labels : array-like of int, optional
            One number per pixel: its class, or 0. A few strokes in each class are enough. For a
            list of images this is a list, with None for those that have no labels.
        mask : array-like of bool, optional
            One value per pixel: True to segment it, False to leave it out.
        extra_features : array-like of shape (rows, columns, features), optional
            Features of your own, such as a neural network's, on a grid of any size that covers the
            image. They need labels, and `predict` needs them too.
        """
        self._fit(inputs.gather(image, labels, mask, extra_features, self.channel_axis))
        return self

    @trains
    def fit_predict(
        self,
        image: Any,
        labels: Any = None,
        *,
        mask: Any = None,
        out: Any = None,
        extra_features: Any = None,
    ) -> Any:
        """Fit, and return the image's labels, or a list of them for a list of images.

        `out` is as in `predict`, and the other parameters are as in `fit`.
        """
        given = inputs.gather(image, labels, mask, extra_features, self.channel_axis)
        drawn = self._fit(given)
        outs, results = inputs.one_each(out, "out", given), []
        for each, source, scene, own in zip(
            given.each, drawn.images, drawn.scenes, outs, strict=True
        ):
            is_lazy = own is None and dask.is_lazy(each.image)
            if is_lazy and self._strokes:  # so that Dask's tasks need not read the labels
                scene = self._with_strokes(scene, source)
            else:
                scene = scene._replace(labels=each.labels)
            result = self._run(each, self._job(source, scene), None, own)
            results.append(result.labels)
        return results if given.is_list else results[0]

    @reads
    def predict(
        self,
        image: Any,
        *,
        labels: Any = None,
        mask: ArrayLike | None = None,
        region: Box | None = None,
        out: Any = None,
        extra_features: Any = None,
        return_confidence: bool = False,
        return_unfamiliar: bool = False,
    ) -> Any:
        """Label an image with the channels and the units of the one in `fit`.

        On an image that the model was trained on, the marked pixels keep their class. It warns if
        over a tenth of another image is unlike all that it was trained on.

        Parameters
        ----------
        image : array-like or PIL.Image.Image
            One image or volume, of any size.
        labels : array-like of int, optional
            Marks on this image to obey, in place of those of the fit. They train nothing.
        mask : array-like of bool, optional
            One value per pixel: True to segment it, False to leave it out.
        region : tuple of slices, optional
            Label only this part, with the rest as its surroundings; see `tiles`.
        out : array-like, optional
            Where to put the labels of the whole image, such as a memmap or a Zarr array.
        extra_features : array-like, optional
            As in `fit`.
        return_confidence, return_unfamiliar : bool, default=False
            Also return `confidence` or `unfamiliar`, in a tuple after the labels.

        Returns
        -------
        labels : ndarray
            In the smallest unsigned dtype that holds `classes_`.
        confidence : float32 ndarray
            If asked for: the label's probability, and 0 without data. On unfamiliar pixels it falls
            to 1 / `n_classes_`. Where `min_size` changed the label, it is an upper bound.
        unfamiliar : float
            If asked for: the share of the pixels with data whose colour is unlike all in training.
        """
        if out is not None and region is not None:
            raise ValueError("out takes the labels of the whole image. Leave out region.")
        each, job = self._open(image, labels, mask, extra_features, region)
        result = self._run(each, job._replace(with_confidence=return_confidence), region, out)
        found = [result.labels] + [result.confidence] * return_confidence
        if return_unfamiliar:
            found.append(result.n_unfamiliar / np.maximum(result.n_valid, 1))
        return tuple(found) if len(found) > 1 else found[0]

    @reads
    def predict_blocks(
        self,
        image: Any,
        *,
        labels: Any = None,
        mask: ArrayLike | None = None,
        extra_features: Any = None,
        return_confidence: bool = False,
        return_proba: bool = False,
    ) -> Iterator[Labelled]:
        """Yield the result of `predict` in parts, each as (slices, labels, confidence or None).

        A part also has the attributes `n_unfamiliar` and, with `return_proba`, `probabilities`.
        The other parameters are as in `predict`.
        """
        job = self._open(image, labels, mask, extra_features)[1]
        return job._replace(
            with_confidence=return_confidence, with_probabilities=return_proba
        ).blocks()

    @reads
    def predict_proba(
        self, image: Any, *, labels: Any = None, mask: Any = None, extra_features: Any = None
    ) -> Any:
        """Return the relaxed probability of each of `classes_`, classes last; 0 without data.

        The parameters are as in `predict`.
        """
        each, job = self._open(image, labels, mask, extra_features)
        job = job._replace(min_size=0, with_probabilities=True)
        if dask.is_lazy(each.image):
            return lazy.probabilities(*self._lazy(each, job))
        return job.whole(None).probabilities

    @reads
    def tiles(self, shape: tuple[int, ...]) -> list[Tile]:
        """Return tiles for an image of this shape (without channels) that is read in parts.

        ``predict(image[tile.window], region=tile.inner)`` gives the labels of ``tile.core``, the
        same as on the whole image, except that `min_size` sees only the core, and that any shading
        is taken to be that of the first image in `fit`.
        """
        check_is_fitted(self)
        if self._shading is not None and tuple(shape) != self._shading.shape:
            warn(
                "Tiles are corrected for the shading of the first image in fit, which has another "
                "shape. Pass the whole image to predict, or fit with shading=False."
            )
        return self._labeller(Scene(shape, strokes=self._strokes)).tiles(shape)

    @property
    def shading_(self) -> bool:
        return self._light is not None

    @property
    def recall_(self) -> np.ndarray | None:
        if (counts := self.confusion_matrix_) is None:
            return None
        return counts.diagonal() / np.where(counts.any(axis=1), counts.sum(axis=1), np.nan)

    def _fit(self, given: inputs.Given) -> Examples:
        sources = [each.source for each in given.each]
        labels, extras = given.all("labels"), given.all("extra")
        is_plain = options.is_plain_clustering(self.method, labels is not None)
        settings = self._settings(sources, is_plain)
        if labels is not None:
            drawn, fitted = supervised.fit(sources, labels, extras, settings)
        elif extras is not None:
            raise ValueError("extra_features need labels. Give some, or leave the features out.")
        else:
            drawn, fitted = (plain if is_plain else unsupervised).fit(sources, settings)

        extractor, classes = fitted.extractor, fitted.classifier.classes_
        self.classes_ = classes.astype(np.min_scalar_type(classes[-1]))
        self.n_classes_, self.n_channels_ = len(classes), sources[0].n_channels
        self.colours_ = fitted.colours
        self.classifier_ = with_threads(fitted.classifier, self.n_threads)
        self.scales_, self.stride_ = extractor.scales, extractor.stride
        self.relaxation_, self.narrow_classes_ = settings.relaxation, fitted.narrow_classes
        self.fill_values_, self.empty_bands_ = drawn.fill_values, drawn.empty_bands
        self.confusion_matrix_, self._familiarity = fitted.confusion, fitted.familiarity
        self._components, self._extra = extractor.components, extractor.extra_components
        self._aspect, self._n_passes = settings.aspect, fitted.n_passes
        self._reads_bands = is_plain and not self.scales_
        self._reference, self._multilevel = fitted.reference, fitted.multilevel
        self._fills, self._strokes = drawn.scenes[0].fill_rule, drawn.strokes
        self._light, self._shading = drawn.light, drawn.scenes[0].field
        return drawn

    def _settings(self, sources: list[ImageSource], is_plain: bool) -> Settings:
        shape = sources[0].shape
        if check_integer("min_size", self.min_size, 0) > 1:
            check_sieve_limit(shape)
        spacing = sources[0].spacing if self.spacing is None else self.spacing
        return Settings(
            n_classes=options.whole_or_auto("n_classes", self.n_classes),
            method=self.method,
            scales=options.scales_for(self.features, len(shape), self.method, is_plain),
            picks_scales=isinstance(self.features, str) and self.features == "auto",
            relaxation=options.relaxation_for(self.relaxation, self.method, is_plain),
            n_passes=min(relaxation.default_passes(shape), 3),  # the features smooth too
            n_components=options.whole_or_auto("n_components", self.n_components),
            stride=options.whole_or_auto("stride", self.stride),
            aspect=options.aspect_for(spacing, len(shape)),
            shading=options.shading_for(self.shading, is_plain),
            tile_size=options.whole_or_auto("tile_size", self.tile_size),
            random_state=self.random_state,
            rng=as_generator(self.random_state),
            n_threads=resolve_threads(self.n_threads),
            verbose=self.verbose,
        )

    def _open(
        self, image: Any, labels: Any, mask: Any, extra: Any, region: Any = None
    ) -> tuple[inputs.Image, Job]:
        """Check an image against the fit, and find what it needs corrected."""
        check_is_fitted(self)
        each = inputs.like_fit(
            image, labels, mask, extra, self.channel_axis, len(self._aspect), self.n_channels_
        )
        source = each.source.without_bands(self.empty_bands_)
        is_lazy = dask.is_lazy(each.image)
        source = source if is_lazy or region is not None else source.loaded()
        extra = inputs.project_extra(each.extra, self._extra, resolve_threads(self.n_threads))
        scene = Scene(source.shape, self._fills, extra=extra, labels=each.labels)
        if hasattr(region, "window"):  # a tile, which may be dark or bright all over
            if each.labels is not None or extra is not None:
                raise ValueError("labels and extra_features need the whole image, not one tile.")
            scene = scene._replace(field=self._shading)
        else:
            check_units(scene.cleaned(source), self.colours_, is_lazy)
            scene = scene if self._light is None else scene.with_field(source, self._light)
        if each.labels is None:
            scene = self._with_strokes(scene, source, getattr(region, "window", None))
        return each, self._job(source, scene)

    def _with_strokes(self, scene: Scene, source: ImageSource, frame: Box | None = None) -> Scene:
        """Add the marks of the fit that were drawn on this image, if any."""
        strokes = self._strokes and self._strokes.drawn_on(scene.cleaned(source), frame)
        return scene._replace(strokes=strokes)

    def _job(self, source: ImageSource, scene: Scene) -> Job:
        return Job(self._labeller(scene), source, self.min_size, self.fill_values_)

    def _run(self, each: inputs.Image, job: Job, region: Any, out: Any) -> Labelled:
        if region is not None:
            return job.region(region)
        if out is None and dask.is_lazy(each.image):
            return lazy.labels(*self._lazy(each, job))
        if out is not None:
            highest = self.classes_[-1]
            if not hasattr(out, "dtype") or np.array(highest).astype(out.dtype) != highest:
                raise ValueError(f"out must be an array whose dtype holds the class {highest}.")
            out = as_layer(out, job.image, "out")
        return job.whole(out)

    def _lazy(self, each: inputs.Image, job: Job) -> tuple[Job, Any, Any]:
        """Give each task one thread, unless the user asks for more: Dask spreads the chunks."""
        worker = copy.copy(self).set_params(n_threads=self.n_threads or 1, verbose=0)
        array = dask.channels_last(each.image, each.channel_axis, self.empty_bands_)
        return job._replace(labeller=worker._labeller(job.labeller.scene)), array, each.mask

    def _labeller(self, scene: Scene) -> Labeller:
        extractor = Extractor(
            self._components,
            scales=self.scales_,
            aspect=self._aspect,
            stride=self.stride_,
            block_size=1 if self._multilevel is None else self._multilevel.block_size,
            tile_size=options.whole_or_auto("tile_size", self.tile_size),
            n_threads=resolve_threads(self.n_threads),
        )
        models = [model for model in (self.classifier_, self._reference) if model is not None]
        return Labeller(
            scene,
            extractor,
            models=models,
            multilevel=self._multilevel,
            familiarity=self._familiarity,
            classes=self.classes_,
            narrow_classes=self.narrow_classes_,
            reads_bands=self._reads_bands,
            rule=self.relaxation_,
            n_passes=self._n_passes,
            verbose=self.verbose,
        ).with_threads(extractor.n_threads)

    def _get_state(self, checkpoint: bool) -> dict[str, Any]:
        return state.unpack(self.__dict__, super()._get_state(checkpoint))

    def _set_state(self, values: dict[str, Any]) -> None:
        self.__dict__.update(state.pack(values))

    def __sklearn_is_fitted__(self) -> bool:
        return "classifier_" in vars(self)
