"""Parquet as Hugging Face ships it, through pyarrow."""
