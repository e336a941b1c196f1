"""Steps, phases and cleared peaks, sent from a job to its recorder."""
