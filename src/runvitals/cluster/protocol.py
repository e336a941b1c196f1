"""What an agent and its clients agree on."""

import json
import os

from runvitals.core.documents import read_bounded
from runvitals.core.errors import InputError

PORT = 9765
INTERVAL_HEADER = "Runvitals-Interval"  # the seconds between its samples
TOKEN_VARIABLE = "RUNVITALS_TOKEN"

# The series that are not in the catalogue.
AGENT, DEVICE, SOURCE = "runvitals_agent_info", "runvitals_device_info", "runvitals_source_up"
AGE, INTERVAL = "runvitals_sample_age_seconds", "runvitals_sample_interval_seconds"
FAILED_DRIVER, SOURCE_AGE = "runvitals_driver_failing", "runvitals_source_age_seconds"

_TOKEN_BYTES = 4096


def series_name(metric: str) -> str:
    return "runvitals_" + metric.replace(".", "_")


def read_token(path: str | None) -> str | None:
    """From a file or the environment, since other users can see a command line."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if path is not None:
        content = read_bounded(path, _TOKEN_BYTES)
        if not (token := content.decode(json.detect_encoding(content), "replace").strip()):
            raise InputError(f"{path} holds no token")
    if not (token.isascii() and token.isprintable()) or " " in token or len(token) > _TOKEN_BYTES:
        raise InputError(f"the token in {path or TOKEN_VARIABLE} must be one word of ASCII")
    return token or None
