"""Kept only because the first release's pickles name this module."""

import runvitals.injob.released_pickles  # noqa: F401
