"""Kohonen networks: maps, competitive layers and learning vector quantisation."""
