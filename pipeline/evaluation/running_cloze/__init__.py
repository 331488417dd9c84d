"""Filling gaps in running text, with each encoder reading it as it was trained to."""
