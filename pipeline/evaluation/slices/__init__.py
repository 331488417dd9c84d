"""The loss on chosen held-out tokens: by position, by amount of context, or by distance to an earlier copy."""
