"""Bounds what decoding JSON may take: `{},` is 3 bytes of text, and over 70 of memory."""

MOST_VALUES, _MOST_CONTAINERS = 4_000_000, 1_000_000
TOO_MANY_VALUES = "has over 4 million values, or a million objects and lists"
_ROLLUP_BYTES = 12_000_000  # a real one is longer than this by the time it has that many


def has_too_many_values(content: bytes, *, is_a_rollup: bool = False) -> bool:
    """By its punctuation, within strings too, which is quick and errs high in any encoding.

    A roll-up grows with the job's processes, so it may have more, if its text is as much longer.
    """
    if len(content) <= _MOST_CONTAINERS:
        return False
    containers = content.count(b"{") + content.count(b"[")
    share = max(containers / _MOST_CONTAINERS, (containers + content.count(b",")) / MOST_VALUES)
    return share > max(1, len(content) / _ROLLUP_BYTES if is_a_rollup else 1)
