"""A model's sizes from its files, and a planner that does no I/O."""
