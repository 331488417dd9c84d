"""Pretraining, and the workers and store that every long job runs on."""
