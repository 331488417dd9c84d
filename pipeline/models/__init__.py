"""One attention, one block, and a short module for each family."""
