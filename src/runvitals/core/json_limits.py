"""Bounds what decoding JSON may take: `{},` is 3 bytes of text, and over 70 of memory."""

MOST_VALUES, _MOST_CONTAINERS = 4_000_000, 1_000_000
TOO_MANY_VALUES = "has over 4 million values, or a million objects and lists"


def has_too_many_values(content: bytes) -> bool:
    """By its punctuation, within strings too, which is quick and errs high in any encoding."""
    if len(content) <= _MOST_CONTAINERS:
        return False
    containers = content.count(b"{") + content.count(b"[")
    return containers > _MOST_CONTAINERS or containers + content.count(b",") > MOST_VALUES
