"""Loading a model from a trained seed's folder or a Hugging Face folder, and exporting it for transformers."""
