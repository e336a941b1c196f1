"""Where a user's caches are."""

import os


def user_cache(name: str) -> str | None:
    """None for a user without a home, whose working folder must not stand in for one."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(caches, "runvitals", name) if os.path.isabs(caches) else None
