"""Asks the probes about memory: what holds it, and what torch has on its devices."""
