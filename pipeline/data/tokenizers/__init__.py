"""The tokenizer of a study, and the kinds of vocabulary behind it."""
