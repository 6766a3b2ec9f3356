"""Compiled kernels. ``_kernels.NAME`` is NAME.pyx, built for the instruction set in use."""

import importlib
import importlib.util
import os
import sys
from typing import Any

from . import fork as fork  # before `cpu`, which loads OpenMP

_HOW_TO_BUILD = "In the source folder, run `python3 run.py build`"

if importlib.util.find_spec(f"{__name__}.cpu") is None:
    raise ImportError(
        f"{__path__[0]} holds no kernels for this Python, or their build did not finish. "
        f"{_HOW_TO_BUILD}. To use an installed fastclust, start Python in another folder."
    )
if sys.platform in ("win32", "darwin"):
    # LLVM's OpenMP ends the process when it meets another copy of itself, such as PyTorch's.
    # Importing scikit-learn sets this too, but `nearest` and the commands do without that.
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")
_cpu = importlib.import_module(f"{__name__}.cpu")
_isa = ""
_loaded: set[str] = set()

has_openmp: bool = _cpu.has_openmp
default_threads = _cpu.default_threads


def available_isas() -> list[str]:
    """Return the instruction sets that are both built and supported here, best first."""
    specs = {isa: importlib.util.find_spec(f"{__name__}.{isa}") for isa in _cpu.supported_isas()}
    return [isa for isa, spec in specs.items() if spec and spec.origin]  # not an empty folder


def current_isa() -> str:
    """Return the instruction set in use."""
    if not _isa:
        if not available_isas():
            raise ImportError(f"No kernels are built for this CPU. {_HOW_TO_BUILD}.")
        use_isa(os.environ.get("FASTCLUST_ISA", "").lower() or available_isas()[0])
    return _isa


def use_isa(isa: str) -> None:
    """Take kernels from the build for ``isa`` from now on."""
    global _isa
    if isa not in available_isas():
        raise ValueError(
            f"The instruction set {isa!r} is not available on this machine. "
            f"Set FASTCLUST_ISA to one of {available_isas()}, or unset it."
        )
    _isa = isa
    while _loaded:
        del globals()[_loaded.pop()]


def __getattr__(name: str) -> Any:
    build = f"{__name__}.{current_isa()}.{name}"
    if name.startswith("_") or importlib.util.find_spec(build) is None:
        if any(f"{name}.pyx" in files for _, _, files in os.walk(os.path.dirname(__file__))):
            raise ImportError(f"The kernel {_isa}.{name} is not built yet. {_HOW_TO_BUILD}.")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = module = importlib.import_module(build)
    _loaded.add(name)
    return module
