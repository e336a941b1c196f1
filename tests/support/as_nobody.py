"""The `runvitals` command as a user without privileges, who may not be able to read Python itself.

So all that the verbs need is imported first, while we are still root.
"""

import contextlib
import ctypes
import importlib
import os
import pkgutil
import sys

from runvitals.cli.main import main

NOBODY, PR_SET_DUMPABLE = 65534, 4
SKIPPED = ("__main__", ".ray", ".mlflow", ".tensorboard", ".wandb")

for name in ["rich", "encodings", "runvitals"]:
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        if not module.name.endswith(SKIPPED) and ".integrations." not in module.name:
            with contextlib.suppress(ImportError, AttributeError):  # of another system, or an extra
                importlib.import_module(module.name)
os.setgroups([])
os.setgid(NOBODY)
os.setuid(NOBODY)
ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)  # or its own /proc files would stay root's
sys.exit(main())
