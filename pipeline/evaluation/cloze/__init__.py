"""Filling gaps in held-out text, with no fine-tuning."""
