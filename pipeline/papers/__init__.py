"""A folder for each paper: its tables, claims, published figures, profiles and special reports."""
