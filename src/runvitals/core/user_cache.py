"""Where a user's caches are."""

import os


def user_cache(name: str) -> str | None:
    """None if the user has no home: a relative path would put the cache in the working folder."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(caches, "runvitals", name) if os.path.isabs(caches) else None
