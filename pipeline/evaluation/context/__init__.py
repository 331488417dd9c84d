"""Each token's loss at several exact context lengths, from which the effective context length (RECL) follows."""
