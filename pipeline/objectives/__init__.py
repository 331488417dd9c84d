"""The pretraining objectives. Each makes batches from a tokenized corpus, and computes their loss."""
