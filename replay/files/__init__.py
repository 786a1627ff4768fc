"""CSV, JSON Lines and Parquet files as blocks of numbered rows, whatever their cells mean."""
