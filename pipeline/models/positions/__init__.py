"""Position schemes: a module each, named in `pipeline.config.registry`."""
