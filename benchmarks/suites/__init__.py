"""The asv suites. A benchmark is skipped on a commit that lacks what it measures."""
