"""Measurements: the small, committed files from which every table can be made again without work/."""
