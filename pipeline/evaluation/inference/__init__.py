"""Scoring and generating text with a trained model. Several evaluators and the Python API share it."""
