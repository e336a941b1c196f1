"""A file for each sample uses up the disk's inodes, while most of its bytes are free."""

import json
import os
from pathlib import Path

from kit import SMALL_DISK, blame, paced

blame(os.getpid())
folder = Path(SMALL_DISK, "labels")
folder.mkdir()
for step in paced(seconds=180):
    for sample in range(10):
        (folder / f"{step}-{sample}.json").write_text(json.dumps({"label": sample}))
