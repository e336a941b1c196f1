"""One thin file for each framework. These import paths are public."""
