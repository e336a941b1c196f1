"""The process that samples a job and writes its recording."""
