"""Fast, exact prototype-based clustering and image segmentation."""

import lazy_loader

__version__ = "0.1.0.dev0"

# The names live in __init__.pyi, where type checkers see them too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
