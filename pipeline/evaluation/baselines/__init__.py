"""Trivial baselines, which are fitted on what a row was trained on. The best of them is a column's floor."""

# In a job's table, a baseline's predictions or losses are in a column with this prefix before its name.
BASELINE_PREFIX = "baseline: "
BIGRAM = f"{BASELINE_PREFIX}bigram"
WORD_OVERLAP = "word overlap"
