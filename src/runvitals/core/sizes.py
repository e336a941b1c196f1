"""Sizes as people type them."""

import re
import unicodedata
from decimal import Decimal

from runvitals.core.errors import InputError

MOST_BYTES = 2**62

_SIZE = re.compile(r"\+?([0-9][0-9_,. ']*|\.[0-9]+)(e[0-9]{1,2})?\s*([a-z]*)")
_UNITS = {"": 1, "b": 1, "byte": 1}
for _power, _kilo in enumerate(["kilo", "mega", "giga", "tera", "peta"], 1):
    _k, _kibi = _kilo[0], f"{_kilo[:2]}bi"
    _UNITS |= dict.fromkeys([f"{_k}b", f"{_k}byte", _kilo, f"{_kilo}byte"], 1000**_power)
    _binary = [_k, f"{_k}i", f"{_k}ib", f"{_k}ibyte", _kibi, f"{_kibi}byte"]
    _UNITS |= dict.fromkeys(_binary, 1024**_power)
_MOST_BILLIONS = 3000  # up to here, "7B" is likelier a model's parameters than bytes


def parse_size(text: str) -> int:
    """`GB` is decimal; `G`, `Gi` and `GiB` are binary. Case and spaces do not matter."""
    tidy = unicodedata.normalize("NFKC", text[:100]).strip().strip("\"'").lower()
    if len(text) > 100 or not (found := _SIZE.fullmatch(tidy)):
        problem = "is negative" if re.match(r"[-\u2212]\s*[0-9.]", tidy) else "is not a size"
        raise InputError(f"{text[:100]!r} {problem}; write one such as 40GiB or 500MB")
    digits, exponent, unit = found[1].strip(), found[2] or "", found[3]
    if not re.fullmatch(r"[0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+", digits):
        raise InputError(
            f"{text!r} is ambiguous: use a point for decimals and nothing between thousands"
        )
    number = Decimal(digits + exponent)
    if not unit and number:
        raise InputError(f"{text!r} has no unit; write {tidy}GiB, {tidy}MB or {tidy}bytes")
    if unit == "b" and 0 < number <= _MOST_BILLIONS:
        raise InputError(f"{text!r} may mean parameters; give the size in memory, such as 14GB")
    if (factor := _UNITS.get(unit.replace("bytes", "byte"))) is None:
        raise InputError(f"{text!r} has an unknown unit; use MB, GB, TB, MiB, GiB or TiB")
    if number * factor > MOST_BYTES:
        raise InputError(f"{text!r} is over the limit of 4 EiB")
    return int(number * factor)
