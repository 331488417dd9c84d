"""From settings to plan files: validation, the code hash and staleness."""
