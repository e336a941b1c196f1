"""Made-up cards, and out-of-memory texts in each framework's form with our own figures."""

from runvitals.sources.devices import Card

from support import GIB
from support.cases import process
from support.errors import Job, raised

HINT = (
    " If reserved but unallocated memory is large try setting"
    " PYTORCH_ALLOC_CONF=expandable_segments:True to avoid fragmentation."
)


def torch_text(asked=2, free=0.5, allocated=22.5, unused=0.2, own=..., listed=(), **more):
    """Of a card of 24 GiB. Sizes are in GiB, and an `own` of None is not listed."""
    own = allocated + unused + 0.5 if own is ... else own
    entries = [f"Process {pid} has {size:.2f} GiB memory in use. " for pid, size in listed]
    if own is not None:
        entries.append(
            f"Including non-PyTorch memory, this process has {own:.2f} GiB memory in use. "
        )
    if "allowed" in more:
        entries.append(f"{more['allowed']:.2f} GiB allowed; ")
    return (
        f"{more.get('kind', 'CUDA')} out of memory. Tried to allocate {asked:.2f} GiB. "
        f"GPU {more.get('ordinal', 0)} has a total capacity of 24.00 GiB of which {free:.2f} GiB "
        f"is free. {''.join(entries)}Of the allocated memory {allocated:.2f} GiB is allocated by "
        f"PyTorch, and {unused:.2f} GiB is reserved by PyTorch but unallocated.{HINT}"
    )


TEXTS = {
    "cuda": torch_text(listed=[(77, 0.25)], allowed=23),
    "cuda, misspelt": torch_text().replace("capacity", "capacty"),
    "cuda, with private pools": torch_text().replace(
        "PyTorch, and", "PyTorch, with 3.00 GiB allocated in private pools (e.g., CUDA Graphs), and"
    ),
    "cuda, oldest": "CUDA out of memory. Tried to allocate 512.00 MiB (GPU 1; 24.00 GiB total "
    "capacity; 14.00 GiB already allocated; 0 bytes free; 23.00 GiB reserved in total by PyTorch) "
    "If reserved memory is >> allocated memory try setting max_split_size_mb to avoid "
    "fragmentation.  See documentation for Memory Management and PYTORCH_CUDA_ALLOC_CONF",
    "rocm": torch_text(kind="HIP", own=None),
    "xpu": "XPU out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 24.00 GiB."
    " Of the allocated memory 23.00 GiB is allocated by PyTorch, and 256.00 MiB is reserved by "
    "PyTorch but unallocated. Please use `empty_cache` to release all unoccupied cached memory.",
    "mps": "MPS backend out of memory (MPS allocated: 17.00 GB, other allocations: 512.00 MB, max "
    "allowed: 18.00 GB). Tried to allocate 1.00 GB on private pool.",
    "cuda_async": "Allocation on device 0 would exceed allowed memory. (out of memory)\n"
    "Currently allocated     : 22.00 GiB\nRequested               : 2.00 GiB\n"
    "Device limit            : 24.00 GiB\nFree (according to CUDA): 512.00 MiB\n"
    "PyTorch limit (set by user-supplied memory fraction)\n"
    "                        : 17179869184.00 GiB",
    "vllm_start": "Free memory on device cuda:0 (6.0/24.0 GiB) on startup is less than desired GPU "
    "memory utilization (0.75, 18.0 GiB). Decrease GPU memory utilization",
    "vllm_no_cache": "No available memory for the cache blocks. Try increasing",
    "vllm_long_request": "To serve at least one request with the model's max seq len (65536), "
    "(8.00 GiB KV cache is needed, which is larger than the available KV cache memory (2.00 GiB). "
    "Based on the available memory, the estimated maximum model length is 16384.",
    "tensorflow": "OOM when allocating tensor with shape[1024,1024,512] and type float on "
    "/job:localhost/replica:0/task:0/device:GPU:0 by allocator GPU_0_bfc [Op:Add]",
    "tensorflow_xla": "ResourceExhaustedError: Graph execution error:\n\nDetected at node x\n"
    "Out of memory while trying to allocate 2147483648 bytes.",
    "jax": "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 2147483648 bytes.",
    "jax, by its size": "RESOURCE_EXHAUSTED: Failed to allocate request for 2.00GiB (2147483648B) "
    "on device ordinal 0",
    "driver": "CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported",
    "library": "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
}
HEALTHY = dict.fromkeys(["lost", "reset_required", "remap_failed", "uncorrected_errors"], 0)


def card(index=0, job=1, others=0, used_by_job=True, tensors=None, kind="cuda", **health):
    """Of 24 GiB. A `job` of None is a share that the driver does not give."""
    sizes = {"memory.total_bytes": 24, "memory.free_bytes": 24 - (job or 0) - others}
    sizes |= {"memory.job_bytes": job, "allocator.active_bytes": tensors}
    metrics = {name: int(size * GIB) for name, size in sizes.items() if size is not None}
    metrics |= {f"health.{k}": v for k, v in (HEALTHY | health).items() if v is not None}
    facts = {"id": f"GPU-{index}", "kind": kind, "name": "A GPU", "index": index}
    return Card(**facts, metrics=metrics, used_by_job=used_by_job)


def xid(number, group, count=1):
    return {f"{group}_xids": count, f"last_{group}_xid": number}


def job_on(*cards, team=None, seconds=20, **options):
    team = team or [process(has_probe=True)]
    return Job(team, 0, **options).sample(*team, count=seconds, devices=cards)


def cuda_error(text, frames="<module>:29 train:20 forward:9"):
    return raised("RuntimeError", text, frames)
