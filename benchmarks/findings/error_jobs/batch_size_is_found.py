"""Accelerate's finder meets real failures to allocate, which are printed, and then it trains."""

import resource
import traceback

import psutil
import tiny
from accelerate.utils import find_executable_batch_size

model, sizes = tiny.mlp(4096), (2**power for power in range(17, 0, -2))


@find_executable_batch_size(starting_batch_size=2**19, reduce_batch_size_fn=lambda: next(sizes))
def find_batch_size(size):
    try:
        model(tiny.batch(size)[0]).sum().backward()
    except RuntimeError:
        traceback.print_exc()
        raise
    return size


tiny.train(model, 10)
# A limit on the address space stands in for the memory of a device.
soft, hard = resource.getrlimit(resource.RLIMIT_AS)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 120 * 2**20, hard))
print("batch size", find_batch_size())
resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
tiny.train(model, 200)
