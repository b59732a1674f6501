"""Communication between the ranks of a job. `dygrad.distributed` and SyncBatchNorm are built on it."""
