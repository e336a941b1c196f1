"""Turns sources into figures about a job: fallback chains, limits, totals and their cost."""
