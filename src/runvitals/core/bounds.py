"""Numbers that are checked as they are decoded, so that sums of them stay finite."""

from typing import Annotated

import msgspec

Bounded = Annotated[float, msgspec.Meta(ge=-1e19, le=1e19)]
Whole = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
