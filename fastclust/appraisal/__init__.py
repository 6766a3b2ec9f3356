"""Scoring objects by quality and price, and sorting them in three stages."""
