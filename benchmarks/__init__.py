"""The asv suites, and the side-by-side run against other libraries in `peers`."""
