"""One rule to a file. Each `find(case)` yields what one stream of a recording shows."""
