"""All that runs in the job's own process: trackers, log items, marks and `monitor()`."""
