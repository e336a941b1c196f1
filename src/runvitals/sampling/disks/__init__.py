"""Follows the filesystems that a job may write to, and what it writes."""
