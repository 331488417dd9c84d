"""Read labelled tasks and build probes, all as lists of `Example`."""
