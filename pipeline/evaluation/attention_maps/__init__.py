"""The attention weights of an encoder on one input."""
