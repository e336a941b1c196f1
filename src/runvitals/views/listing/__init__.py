"""The list of runs: a row for each, the cache of those rows, and their table."""
