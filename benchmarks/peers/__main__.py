"""`python -m benchmarks.peers`: install the peers, then run `table` in their environment."""

from .environment import enter

if __name__ == "__main__":
    enter("benchmarks.peers.table")
