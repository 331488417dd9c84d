"""Download files, unpack archives, and read records from JSON and Parquet."""
