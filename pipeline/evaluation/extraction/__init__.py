"""Fine-tuning on a task whose answers are spans of a passage."""
