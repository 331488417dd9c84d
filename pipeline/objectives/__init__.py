"""Each objective turns a token store into batches and a loss."""
