"""`python -m benchmarks.sweep`: install the peers, then run `peers.sweep` in their environment."""

from .peers.environment import enter

if __name__ == "__main__":
    enter("benchmarks.peers.sweep")
