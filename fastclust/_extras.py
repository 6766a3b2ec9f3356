"""Import the libraries that come with an extra, or say how to install them."""

import importlib
from types import ModuleType


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, which the extra called `extra` installs and `purpose` needs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {module.partition('.')[0]}. "
            f"""In fastclust's source folder, run: pip install ".[{extra}]\"""",
            name=error.name,
        ) from error
