"""Corpora, tasks, tokenizers and token stores: everything between a source file and a batch of token ids."""
