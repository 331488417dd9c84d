"""Build a corpus: the text to pretrain on, and the text that is held out."""
