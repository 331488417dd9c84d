"""Tasks that a pretrained model answers from a prompt, with no fine-tuning."""
