"""Time fastclust beside its peers and print a Markdown table."""

import sys

from . import rows
from .report import make_parser, report


def main() -> int:
    parser = make_parser("python -m benchmarks.peers", __doc__, budget=0.3)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="such as A1 or memory; default all")
    args = parser.parse_intermixed_args()
    cases = rows.cases()
    known = dict.fromkeys(case.row for case in cases)
    if set(args.rows) - set(known):
        parser.error(f"the rows are: {' '.join(known)}")
    return report(parser, args, [case for case in cases if case.row in (args.rows or known)])


if __name__ == "__main__":
    sys.exit(main())
