"""The file format, its writer and its reader."""
