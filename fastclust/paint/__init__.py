"""The napari plugin: paint a few strokes, and the classes or the cut-out follow."""
