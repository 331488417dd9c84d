"""The time to score a token, with and without a memory."""
