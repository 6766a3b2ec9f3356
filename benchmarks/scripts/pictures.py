"""Draw the pictures of docs/images/segmentation.md."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from scipy.ndimage import gaussian_filter
from skimage import data

from ..workloads.public import public

FOLDER = Path(__file__).parents[2] / "docs" / "pictures"
CLASSES = ListedColormap(["#ffffff", "#d55e00", "#009e73", "#e8dcb8", "#0072b2"])


def draw(name: str, panels: dict[str, np.ndarray], **style: object) -> None:
    figure, axes = plt.subplots(1, len(panels), figsize=(9, 2.5), layout="constrained")
    for axis, (title, panel) in zip(axes, panels.items(), strict=True):
        axis.imshow(panel, interpolation_stage="rgba", **style)
        axis.set_title(title, fontsize=10)
        axis.axis("off")
    FOLDER.mkdir(exist_ok=True)
    figure.savefig(FOLDER / f"{name}.jpg", dpi=100, pil_kwargs={"quality": 82})


def mosaic() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three grey textures as RGB, a few strokes on each, and the truth."""
    y, x = np.mgrid[:512, :512]
    truth = np.where(x + 50 * np.sin(y / 70) < 250, 1, 2)
    truth[np.hypot(y - 300, x - 300) < 130] = 3
    grey = np.choose(truth - 1, [data.brick(), data.grass(), data.gravel()])
    strokes = truth * (y % 100 // 6 == 8) * ((x + y // 100 * 64) % 128 < 70)
    return np.dstack([grey] * 3), strokes, truth


def main() -> None:
    segment, relax = public("segment"), public("relax")
    image, strokes, truth = mosaic()
    marked = np.where(strokes[..., None], CLASSES(strokes, bytes=True)[..., :3], image)
    colour = segment(image, labels=strokes, method="probabilistic", features="colour")
    panels = {"Image and strokes": marked, "Published rule on colour": colour}
    panels |= {"Defaults": segment(image, labels=strokes), "Truth": truth}
    draw("segment-labels", panels, cmap=CLASSES, vmin=0, vmax=4)

    image = data.immunohistochemistry()
    panels = {"Image": image, '4 classes, method="kmeans"': segment(image, 4, method="kmeans")}
    panels |= {"4 classes, defaults": segment(image, 4), "Defaults": segment(image)}
    draw("segment-unlabelled", panels)

    rng = np.random.default_rng(0)
    y, x = np.mgrid[:128, :128]
    truth = (y // 2 == 12) | ((x - y) // 2 == 10) | (np.hypot(y - 90, x - 35) < 22)
    guide = 0.3 + 0.4 * truth + 0.03 * rng.normal(size=truth.shape)
    share = 1 / (1 + np.exp(2 - 4 * truth - 2 * rng.normal(size=truth.shape)))
    proba = np.stack([1 - share, share], axis=-1)
    panels = {"Guide": guide, "Noisy labels": share > 0.5}
    panels |= {"Gaussian blur": gaussian_filter(share, 4) > 0.5}
    draw("relax", panels | {"relax": relax(proba, guide=guide).argmax(axis=-1)}, cmap="gray")


if __name__ == "__main__":
    main()
