"""The summary of a whole profile, which is made from the reports of its studies and sweeps."""
