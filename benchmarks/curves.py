"""`python -m benchmarks.curves`: install the peers, then run `peers.curves` among them."""

from .peers.environment import enter

if __name__ == "__main__":
    enter("benchmarks.peers.curves")
