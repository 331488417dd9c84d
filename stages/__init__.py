"""One thin module a DVC stage: read the plan file, call `pipeline`, write the outputs."""
