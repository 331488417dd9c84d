"""One report on a whole profile, made from the reports of its studies and sweeps."""
