"""The models: one attention layer, one Transformer block, and a folder for each family."""
