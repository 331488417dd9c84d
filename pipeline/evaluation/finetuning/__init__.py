"""Fine-tuning on a classification, similarity or multiple-choice task."""
