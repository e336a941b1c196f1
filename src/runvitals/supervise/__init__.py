"""Recording from outside the job: run, watch and record()."""
