"""What `doctor` checks of a machine."""
