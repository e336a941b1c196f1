"""Bounds what decoding JSON may take: `{},` is 3 bytes of text, and over 70 of memory."""

MOST_VALUES, _MOST_CONTAINERS = 4_000_000, 1_000_000
TOO_MANY_VALUES = "has over 4 million values, or a million objects and lists"
_ROLLUP_BYTES = 12_000_000  # the text of a real roll-up is longer than this at those limits


def has_too_many_values(content: bytes, *, is_a_rollup: bool = False) -> bool:
    """Counts brackets and commas, within strings too: quick, and never too low in any encoding.

    A roll-up grows with the job's processes, so its limits grow with the length of its text.
    """
    if len(content) <= _MOST_CONTAINERS:
        return False
    containers = content.count(b"{") + content.count(b"[")
    share = max(containers / _MOST_CONTAINERS, (containers + content.count(b",")) / MOST_VALUES)
    return share > max(1, len(content) / _ROLLUP_BYTES if is_a_rollup else 1)
