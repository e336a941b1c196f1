"""What a reading looks like, and the catalogue that declares each metric once."""
