"""What a reading looks like, the catalogue that declares each metric once, and their units."""
