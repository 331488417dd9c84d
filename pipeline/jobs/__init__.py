"""The job store, and the pool of workers that fills it."""
