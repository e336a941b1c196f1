"""Keeps the peers from calling home: their own switches, and no network if those should fail."""

import os
import socket
import sys

# resource-tracker has arguments for this in place of variables: see its entry in monitors.py.
_SWITCHES = {
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "offline",
}


def require_only_loopback():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Peers run only in a network namespace with nothing but loopback: use make bench.")


def environment(home):
    """Made from nothing, so that no token, proxy or setting of the user's reaches a peer."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home), **_SWITCHES}
