"""Fast, exact prototype-based clustering and image segmentation."""

import lazy_loader

# threadpoolctl limits only the libraries that are already loaded, so OpenMP is not loaded lazily.
from . import _kernels  # noqa: F401

__version__ = "0.1.0.dev0"

# The names live in __init__.pyi, where type checkers see them too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
