"""Plots. Each function draws on `ax`, or on a new figure if that is None, and returns the axes.

Only drawing needs matplotlib, so that listing or importing all of fastclust works without it.
"""

from .images import overlay
from .scatter import clusters

__all__ = ["clusters", "overlay"]
