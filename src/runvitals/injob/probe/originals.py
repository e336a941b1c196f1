"""`os`, `time` and `open` as they were when the probe started.

Jobs replace their functions, with a test's mocks or with gevent's. The probe must not add a call to
a mock, use up one of its answers, or believe it.
"""

import builtins
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    import time
else:
    os, time = (type(sys.implementation)(**vars(__import__(name))) for name in ("os", "time"))

open = builtins.open

__all__ = ["open", "os", "time"]
