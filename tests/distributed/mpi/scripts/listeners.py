"""Prints the rank's card, where it and its launchers listen, and where a server of its own does."""

import json
import os
import socket
from pathlib import Path

import dygrad.distributed as dist

dist.barrier()
pid, sockets = os.getpid(), set()
while pid != int(os.environ["OUTSIDE"]):
    sockets |= {os.path.realpath(link).rpartition("[")[2][:-1] for link in Path(f"/proc/{pid}/fd").iterdir()}
    pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
addresses = sorted({row[1].partition(":")[0] for row in rows if row[3] == "0A" and row[9] in sockets})
with socket.socket() as server:
    server.bind(("", 0))
    print(json.dumps([dist.ParallelEnv().device_id, addresses, server.getsockname()[0]]))
dist.barrier()
