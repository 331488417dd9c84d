"""Statistics, tables and figures, from result files. Imports no torch."""
