"""The position schemes, one in each module. `pipeline.config.registry` gives them their names in the settings."""
