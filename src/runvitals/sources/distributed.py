"""What this process's `torch.distributed` knows. torch is never imported."""

import sys
from typing import Any


def started_distributed() -> Any:
    """`torch.distributed`, once the job has made its process group."""
    module = sys.modules.get("torch.distributed")
    is_initialized = getattr(module, "is_initialized", None)  # some builds lack it
    return module if is_initialized and is_initialized() else None


def own_rank() -> int | None:
    try:
        distributed = started_distributed()
        return int(distributed.get_rank()) if distributed else None
    except Exception:  # another thread is taking the group down
        return None
