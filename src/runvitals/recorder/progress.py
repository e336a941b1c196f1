"""Whether a job has plainly done something between two samples, by the counters that they hold."""

from runvitals.sampling.sample import Sample

# A heartbeat, a progress bar or a rank that waits on gloo stays below these.
BUSY_CORES = 0.1
_BYTES_PER_SECOND, _FAULTS_PER_SECOND = 32 << 10, 200


def busy_processes(before: Sample, now: Sample) -> list[int] | None:
    """Those that have used CPU with nothing to show for it. None if the job has made progress."""
    seconds = now.monotonic - before.monotonic

    def rate(name: str) -> float:
        return (now.metrics.get(name, 0) - before.metrics.get(name, 0)) / seconds

    if rate("job.io.moved_bytes") > _BYTES_PER_SECOND:
        return None
    earlier, cores, faults = {process.id: process for process in before.processes}, {}, 0
    for process in now.processes:
        if old := earlier.get(process.id):
            cores[process.pid] = ((process.cpu_seconds or 0) - (old.cpu_seconds or 0)) / seconds
            faults += (process.minor_faults or 0) - (old.minor_faults or 0)
            faults += (process.major_faults or 0) - (old.major_faults or 0)
    of_passing_processes = rate("job.cpu.used_seconds") - sum(cores.values())
    if faults / seconds > _FAULTS_PER_SECOND or of_passing_processes > BUSY_CORES:
        return None
    return [pid for pid, used in cores.items() if used > BUSY_CORES]
