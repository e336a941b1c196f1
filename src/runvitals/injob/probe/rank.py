"""This process's rank, for launchers such as Lightning's that set no variable for it."""

import sys


def rank_field() -> dict[str, object]:
    try:
        distributed = sys.modules["torch.distributed"]
        return {"rank": int(distributed.get_rank())} if distributed.is_initialized() else {}
    except Exception:
        return {}
