"""Grants, read from made-up variables."""

from runvitals.sources.grant import read_grant


def variables(text, prefix=""):
    return dict((prefix + word).split("=") for word in text.split())


def slurm(text=""):
    """Its variables are given without `SLURM_`."""
    return read_grant(variables(f"JOB_ID=1 {text}", "SLURM_"))
