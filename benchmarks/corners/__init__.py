"""Every public call on every form of input, to find the slow corners."""
