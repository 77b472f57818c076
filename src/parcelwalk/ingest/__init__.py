"""The first stage of `match`: convert the inputs to Parquet files of the required columns, with codes as strings."""
