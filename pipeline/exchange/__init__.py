"""Models on their way in and out: a trained seed's folder, and Hugging Face folders."""
