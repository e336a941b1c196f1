"""A stand-in for macmon. It acts on the files of the folder that MACMON_STAND_IN names.

Before each line it reads `line`, which it prints, and `mode`: `ok`, `crash`, `hang`, or a number
of lines after which to die. It adds its PID to `starts`.
"""

import itertools
import os
import sys
import time
from pathlib import Path

folder = Path(os.environ["MACMON_STAND_IN"])
assert sys.argv[1:3] == ["pipe", "--interval"] and int(sys.argv[3]) >= 100
with open(folder / "starts", "a") as starts:
    print(os.getpid(), file=starts)
for count in itertools.count():
    while (mode := (folder / "mode").read_text()) == "hang":
        time.sleep(0.05)
    if mode in ("crash", str(count)):
        print("thread 'main' panicked", file=sys.stderr)
        sys.exit(101)
    os.write(1, (folder / "line").read_bytes() + b"\n")
    time.sleep(0.1)
