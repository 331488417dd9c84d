"""`lm-ablate doctor`. It needs only torch, Lightning, pydantic and the scientific stack, and no data or network."""
