"""Sources, corpora, tasks, probes, tokenizers and token stores."""
