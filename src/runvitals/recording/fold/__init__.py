"""Folds frames into a roll-up, one file for each subject. `Stream.add` calls them in order."""
