"""The clock, worker threads, files, logs and faults."""
