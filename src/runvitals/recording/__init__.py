"""The file format and its writer, one decoder and one cursor, and the roll-up."""
