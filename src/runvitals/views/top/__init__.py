"""The live view: subjects give scenes, a page lays one out, and the app takes the keys."""
