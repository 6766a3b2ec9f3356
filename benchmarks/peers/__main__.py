"""Install the peers, then run the table of targets or a named study in their environment.

The first run installs about 7 GB. docs/development/benchmarks.md has the studies and the options.
"""

import sys

from .environment import PYTHON, enter

STUDIES = ("curves", "optimum", "sweep", "tracking")

if __name__ == "__main__":
    arguments = sys.argv[1:]
    if {"-h", "--help"} & set(arguments) and not PYTHON.exists():
        print(__doc__)  # the full help needs the environment
        sys.exit()
    module = arguments.pop(0) if arguments and arguments[0] in STUDIES else "table"
    enter(f"{__package__}.{module}", arguments)
