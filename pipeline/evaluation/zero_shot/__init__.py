"""Zero-shot heuristics at each snapshot of pretraining."""
