"""Sweeps and tuning, on Optuna."""
