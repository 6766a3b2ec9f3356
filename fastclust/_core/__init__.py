"""The engine's Python side. It imports NumPy alone, so that it starts fast."""
