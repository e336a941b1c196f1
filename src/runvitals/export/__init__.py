"""One file for each dashboard, and the parts that they share."""
