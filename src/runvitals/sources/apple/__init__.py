"""Apple silicon and macOS: macmon, Metal, and what libSystem tells."""
