"""Saved models. docs/reference/model-format.md specifies the file."""
