"""Print the segmenter's scores on users' jobs, beside its peers'.

Name some of lines, corrections, nuclei, brains and pines to run only those.
"""

import sys
from functools import partial

import nibabel
import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from sklearn.mixture import GaussianMixture

from ..peers.measure import best_time
from ..workloads.datasets import data_file
from ..workloads.images import indian_pines, mean_error
from ..workloads.public import public

segment = public("segment")


def iou(found: np.ndarray, truth: np.ndarray) -> float:
    return (found & truth).sum() / (found | truth).sum()


def forest(image: np.ndarray, marks: np.ndarray) -> np.ndarray:
    features = multiscale_basic_features(image.astype(np.float32), sigma_max=4)
    model = RandomForestClassifier(30, max_depth=10, random_state=0)
    model.fit(features[marks > 0], marks[marks > 0])
    return model.predict(features.reshape(image.size, -1)).reshape(image.shape)


def lines() -> None:
    """Curves two pixels wide, three deviations above the noise, with a quarter of them marked."""
    scores = []
    for seed in (1, 2, 3):
        rng, curves = np.random.default_rng(seed), np.zeros((512, 512), bool)
        for _ in range(12):
            turns = ndimage.gaussian_filter1d(rng.normal(size=1200), 30) / 4
            angles = np.cumsum(turns) + rng.uniform(0, 2 * np.pi)
            path = rng.uniform(0, 512, (2, 1)) + np.cumsum([np.sin(angles), np.cos(angles)], 1) / 2
            curves[*path.astype(int) % 512] = True
        curves = ndimage.binary_dilation(curves, np.ones((2, 2)))
        image, y = rng.normal(1000 + 250 * curves, 80).astype(np.uint16), np.arange(512)[:, None]
        marks = ((y % 40 == 0) & ~ndimage.binary_dilation(curves)) + 2 * (curves & (y % 128 < 32))
        results = segment(image, labels=marks), forest(image, marks)
        scores.append([iou(labels == 2, curves) for labels in results])
    print("Curves, IoU: {:.2f}; forest {:.2f}".format(*np.mean(scores, axis=0)))


def corrections() -> None:
    """On every other photograph, draw a stroke in the largest error five times over."""
    scores, kept = [], []
    for path in sorted(data_file("strokes/106024.jpg").parent.glob("*.jpg"))[1::2]:
        image, arrays = np.array(Image.open(path)), np.load(path.with_suffix(".npz"))
        marks, truth = arrays["detailed"], arrays["y"]
        for _ in range(6):
            labels = segment(image, labels=marks)
            scores.append(iou((labels == 2) & (truth > 0), truth == 2))
            kept.append(np.mean((labels == marks)[marks > 0]))
            wrong = (labels != truth) & (truth > 0) & (marks == 0)
            depths = ndimage.distance_transform_edt(np.pad(wrong, 1))[1:-1, 1:-1]
            y, x = np.unravel_index(depths.argmax(), depths.shape)
            box = np.s_[max(y - 1, 0) : y + 2, max(x - 12, 0) : x + 12]
            marks[box][wrong[box] & (truth[box] == truth[y, x])] = truth[y, x]
    steps = np.diff(table := np.reshape(scores, (-1, 6)))
    print(
        f"Corrections, IoU: {table.mean(axis=0).round(2)}; marks kept: {min(kept):.0%}; "
        f"{np.sum(steps < -0.005)} of {steps.size} lower it by over 0.005, "
        f"the worst by {-steps.min():.3f}"
    )


def nuclei() -> None:
    image, truth = (tifffile.imread(data_file(f"microscopy/{n}2d.tif")) for n in ("img", "mask"))
    y, x = np.mgrid[:512, :512]
    light = 0.25 + 0.75 * np.exp(-((y - 200) ** 2 + (x - 180) ** 2) / (2 * 170**2))
    images = image, ((image + 60.0) * 40 * light).astype(np.uint16)
    scores = [iou(segment(each, 2) == 2, truth > 0) for each in images]
    print("Nuclei without labels, IoU: {:.2f}; under a vignette {:.2f}".format(*scores))
    volume, truth = (tifffile.imread(data_file(f"microscopy/{n}3d.tif")) for n in ("img", "mask"))
    for depth in 15, 5, 11, 20, 28:
        marks = np.zeros(volume.shape, np.uint8)
        marks[depth, ::8] = (truth[depth, ::8] > 0) + 1
        results = segment(volume, labels=marks, channel_axis=None), forest(volume, marks)
        ours, theirs = (iou(labels == 2, truth > 0) for labels in results)
        print(f"Nuclei from strokes on slice {depth}, IoU: {ours:.2f}; forest {theirs:.2f}")


def brains() -> None:
    for name in "01", "11", "12":
        files = (nibabel.load(data_file(f"brains/IBSR_{name}{end}.nii.gz")) for end in ("", "_seg"))
        volume, truth = (np.asarray(file.dataobj)[..., 0] for file in files)
        seconds, labels = best_time(
            partial(segment, volume, 3, mask=truth > 0, channel_axis=None), 1
        )
        values = volume[truth > 0][:, None].astype(float)
        mixture = GaussianMixture(3, random_state=0).fit(values[::10])
        theirs = 1 + mixture.means_[:, 0].argsort().argsort()[mixture.predict(values)]
        results, truth = (labels[truth > 0], theirs), truth[truth > 0]
        ious = np.array([iou(each == c, truth == c) for each in results for c in (2, 3)])
        line = "Brain {}, Dice of grey and white: {:.3f}, {:.3f}; mixture {:.3f}, {:.3f}; {:.2f} s"
        print(line.format(name, *2 * ious / (1 + ious), seconds))


def pines() -> None:
    """The error depends much on which pixels are labelled. The defaults were chosen on 1 to 4."""
    scenes = [indian_pines(seed) for seed in (0, *range(5, 12))]
    for method in "auto", "parzen":
        results = [segment(s.image, labels=s.scribbles, method=method) for s in scenes]
        first, mean = mean_error(results[:1], scenes[:1]), mean_error(results, scenes)
        print(f"Indian Pines, {method}: {first:.2f}% on the first draw; {mean:.2f}% on eight")


if __name__ == "__main__":
    for job in lines, corrections, nuclei, brains, pines:
        if job.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            job()
