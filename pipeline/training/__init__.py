"""The pretraining loop, and the devices, optimiser and loss meter that fine-tuning shares with it."""
