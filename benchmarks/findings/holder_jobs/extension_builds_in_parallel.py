"""make runs a compiler on every core, and no more."""

import os
import subprocess
from pathlib import Path

from kit import during

cores = len(os.sched_getaffinity(0))
FUNCTION = "void scale_{0}(float *a, int n) {{ while (n--) a[n] = a[n] * {0} + a[n / 2]; }}\n"
objects = []
for unit in range(6 * cores):
    Path(f"unit{unit}.c").write_text("".join(map(FUNCTION.format, range(200))))
    objects.append(f"unit{unit}.o")
for _ in during(20):
    subprocess.run(["make", "-sB", f"-j{cores}", "CFLAGS=-O3", *objects], check=True)
