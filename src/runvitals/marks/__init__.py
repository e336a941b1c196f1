"""Steps, phases, cleared peaks and allocator figures, sent from a job to its recorder."""
