"""Parse the command line, run a command, and turn its errors into one line and an exit status.

Each command is a module with ``add_parser`` and ``run``. It imports NumPy and the rest only once
it runs, so that help and usage errors come at once.
"""

import atexit
import errno
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

from .. import __version__
from .commands import appraise, cluster, cutout, demo, impute, info, paint, predict, segment
from .options import Parser
from .report import complain
from .signals import endings_as_interrupts

_COMMANDS = (segment, paint, cutout, cluster, predict, impute, appraise, demo, info)
_EXAMPLES = """examples:
  fastclust demo
  fastclust segment photo.jpg -k 5 -o classes.png
  fastclust cluster penguins.csv -k 3 -o groups.csv
  fastclust cluster --help"""
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_EXIT_FAILED = 1
_EXIT_INTERRUPTED = 130
_EXIT_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, given as `argv` or on the command line, and return its exit status."""
    if argv is None:
        # The process is ours. Searching the imports for garbage would slow every short command.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = _build_parser().parse_args(argv)
        with warnings.catch_warnings(), endings_as_interrupts():
            warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
            report = arguments.run(arguments)
        data_on_stdout = str(getattr(arguments, "output", "")) == "-"
        print(
            report.render(arguments.json),
            file=sys.stderr if data_on_stdout else sys.stdout,
            flush=True,
        )
    except (ValueError, OSError, ModuleNotFoundError) as error:
        if _is_closed_pipe(error):
            # Python flushes standard output again on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _EXIT_PIPE_CLOSED
        complain(f"error: {error}")
        return _EXIT_FAILED
    except MemoryError:
        complain("error: Out of memory. Use a smaller input, or close other programs.")
        return _EXIT_FAILED
    except KeyboardInterrupt:
        complain("interrupted")
        return _EXIT_INTERRUPTED
    for message in report.errors:
        complain(f"error: {message}")
    return _EXIT_FAILED if report.errors else 0


def _is_closed_pipe(error: Exception) -> bool:
    """Windows reports a write to a pipe that nobody reads as an invalid argument."""
    if os.name == "nt" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None
    return isinstance(error, BrokenPipeError)


def _build_parser() -> Parser:
    parser = Parser(
        prog="fastclust", description="Fast clustering and image segmentation.", epilog=_EXAMPLES
    )
    parser.add_argument("--version", action="version", version=f"fastclust {__version__}")
    commands = parser.add_subparsers(title="commands", required=True)
    for command in _COMMANDS:
        options = command.add_parser(commands)
        options.add_argument("--json", action="store_true", help="print the summary as JSON")
        options.set_defaults(run=command.run)
    return parser
