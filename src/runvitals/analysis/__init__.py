"""Pure functions from a recording to what it means."""
