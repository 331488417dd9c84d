"""Fine-tuning and zero-shot scoring."""
