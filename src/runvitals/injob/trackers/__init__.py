"""Stat trackers: the figures of one process and its device, since the last reset."""
