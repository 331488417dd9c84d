"""Typed settings, the catalogue of data, and the plan files made from them."""
