"""runvitals inside a training loop: a tracker, log items, and a recording of the block."""

import time

import runvitals

tracker = runvitals.tracker("cpu")
kept = []

with runvitals.record(interval=0.1) as folder:
    for step in range(1, 6):
        tracker.reset()
        with runvitals.phase("train"):
            kept.append(b"x" * 20_000_000)
            time.sleep(0.1)
        runvitals.mark(step=step)
        stats = tracker.get_stats()
        print(step, stats["peak_memory_rss_bytes"], stats["job_memory_headroom_bytes"])

for item in runvitals.log_items()[:4]:
    print(item.tag, item.scalar_value)
print(runvitals.load(folder).to_pandas()[["elapsed_seconds", "step", "job.memory.used_bytes"]])
