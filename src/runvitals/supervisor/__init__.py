"""The process that starts the job under `run`."""
