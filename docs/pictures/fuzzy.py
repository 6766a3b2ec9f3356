"""Draws fuzzy.png. Run it from the root of a checkout."""

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from fastclust import FuzzyCMeans, MultilevelFCM

COLOURS = np.array([[0, 114, 178], [230, 159, 0], [0, 158, 115], [204, 121, 167], [213, 30, 0]])


def draw(ax, X, title, n_clusters, **options):
    """Colour each row by its cluster, paler where its membership is low."""
    model = FuzzyCMeans(n_clusters, random_state=0, **options).fit(X)
    strength = model.predict_proba(X).max(axis=1, keepdims=True) ** 2
    ax.scatter(*X.T, s=3, lw=0, c=(strength * COLOURS[model.labels_] + (1 - strength) * 200) / 255)
    ax.scatter(*model.cluster_centers_.T, marker="+", s=60, c="black")
    ax.set(title=title, xticks=[], yticks=[])


rng = np.random.default_rng(0)
figure, axes = plt.subplots(2, 3, figsize=(9, 4.6), layout="constrained")

long = rng.standard_normal((1600, 2)) * [6, 0.5] + np.repeat([[0, 0], [0, 4]], 800, axis=0)
long = long @ [[2, 1], [-1, 2]]
draw(axes[0, 0], long, "Euclidean norm", 2)
draw(axes[1, 0], long, 'norm="gustafson-kessel"', 2, norm="gustafson-kessel")

large = np.repeat([[0, 0], [16, 0], [0, 16]], 2000, axis=0) + rng.standard_normal((6000, 2))
large[:2000, 0] *= 2.5
planted = np.vstack([large, 11 + 0.6 * rng.standard_normal((30, 2))])
draw(axes[0, 1], planted, "One pass", 4)
draw(axes[1, 1], planted, "second_pass=True", 4, second_pass=True)

model = MultilevelFCM(4, random_state=0).fit(load_sample_image("flower.jpg"))
axes[0, 2].imshow(model.cluster_centers_.astype(np.uint8)[model.labels_ - 1])
axes[1, 2].imshow(model.levels_, cmap="Greys")
axes[0, 2].set(title="MultilevelFCM: classes", xticks=[], yticks=[])
axes[1, 2].set(title="levels_ (darker is finer)", xticks=[], yticks=[])

path = "docs/pictures/fuzzy.png"
figure.savefig(path, dpi=90)
Image.open(path).convert("RGB").quantize(128, 2).save(path)
