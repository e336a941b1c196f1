"""A log is rotated at 4 MiB with three old files, so it never takes more than half of the disk."""

import logging.handlers

from kit import SMALL_DISK, paced

log = logging.getLogger("requests")
log.addHandler(logging.handlers.RotatingFileHandler(f"{SMALL_DISK}/log", "a", 4 * 2**20, 3))
for step in paced(seconds=60):
    log.warning("request %d: %s", step, "token " * 15_000)
