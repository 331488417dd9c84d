"""All that exists only for speed. Each kernel gives the result of the plain formula in the model code."""
