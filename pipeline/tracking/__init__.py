"""MLflow, as a view of the stage outputs. Imports no torch."""
