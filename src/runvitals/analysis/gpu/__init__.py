"""Why a GPU ran out of memory, and what faults it had."""
