"""One file per family of rows, found automatically.

Each has CASES, a list of `Race` and `Limit`, and REQUIREMENTS, a literal list whose every item is
the arguments of one `pip install`. Import a peer only inside the function that prepares its call.
"""

import importlib
import pkgutil

from ..cases import Limit, Race


def cases() -> list[Race | Limit]:
    modules = pkgutil.iter_modules(__path__, f"{__name__}.")
    found = [case for module in modules for case in importlib.import_module(module.name).CASES]
    return sorted(found, key=lambda case: case.row)
