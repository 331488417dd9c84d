"""Doing the pipeline's work side by side, on this machine or on a cluster, and saying first what it will cost."""
