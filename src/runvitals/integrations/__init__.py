"""One file for each framework or dashboard, and the parts that they share."""
