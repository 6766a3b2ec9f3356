"""`python -m benchmarks.tracking`: install the peers, then run `peers.tracking` among them."""

from .peers.environment import enter

if __name__ == "__main__":
    enter("benchmarks.peers.tracking")
