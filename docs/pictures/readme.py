"""Draws readme.jpg. Run it from the root of a checkout."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits, load_sample_image, make_blobs

from fastclust import ImageSegmenter, KMeans, SelfOrganizingMap, plot

figure, axes = plt.subplots(1, 4, figsize=(12, 2.3), layout="constrained")

X, _ = make_blobs(20_000, centers=30, cluster_std=0.35, random_state=3)
model = KMeans(30, random_state=0).fit(X)
axes[0].scatter(*X.T, c=model.labels_ % 20, cmap="tab20", s=1, lw=0)
axes[0].scatter(*model.cluster_centers_.T, c="black", marker="+", s=20)
axes[0].set_box_aspect(2 / 3)

som = SelfOrganizingMap((16, 21), topology="hexagonal").fit(load_digits().data)
plot.u_matrix(som, ax=axes[1])
axes[1].collections[0].colorbar.remove()

photo = load_sample_image("china.jpg")
segmenter = ImageSegmenter(5, min_size=50)
labels = segmenter.fit_predict(photo)
axes[2].imshow(photo)
axes[3].imshow(segmenter.colours_[labels - 1] / 255)

titles = ["K-means", "A map of handwritten digits", "A photograph", "Its five classes"]
for axis, title in zip(axes, titles, strict=True):
    axis.set_title(title)
    axis.axis("off")
figure.savefig("docs/pictures/readme.jpg", dpi=90, pil_kwargs={"quality": 85})
