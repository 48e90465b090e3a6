"""Datasets of Parquet files, which pyarrow reads."""
