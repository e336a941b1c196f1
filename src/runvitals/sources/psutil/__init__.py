"""The fallback on Linux, and the source on macOS and Windows."""
