"""From a corpus of Parquet or JSON Lines files to shards, and from their rows to pages."""
