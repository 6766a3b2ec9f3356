"""Mixtures of Gaussians: their densities, and fits by expectation-maximisation."""
