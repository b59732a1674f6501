"""Rank 1 does what the first argument names, and the others what the second does."""

import ctypes
import os
import signal
import sys
import threading
import time

import dygrad

rank = int(os.environ["PMI_RANK"])
action = sys.argv[1 if rank == 1 else 2]
if action == "raise_at_once":
    raise OSError("no such data")

import dygrad.distributed as dist  # noqa: E402

if action == "leave_at_once" and dist.get_rank() == 1:
    sys.exit()
model = dygrad.DataParallel(dygrad.nn.Linear(2, 2))
group = dist.new_group()


def step():
    model(dygrad.ones([2])).sum().backward()


def raises():
    threading.Thread(target=time.sleep, args=(600,)).start()
    raise ZeroDivisionError("rank 1's own fault")


def raises_past_a_hook_of_its_own():
    sys.excepthook = lambda *error: sys.__excepthook__(*error)
    raise ZeroDivisionError("rank 1's own fault")


def raises_system_exit():
    raise SystemExit(5)


def is_killed():
    loader = iter(dygrad.io.DataLoader(range(100), num_workers=1, collate_fn=lambda _: os.getpid()))
    print(next(loader))
    time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGKILL)


def survives_an_exit_and_a_childs():
    try:
        sys.exit(4)
    except SystemExit as stop:
        stop.code += 1
        assert stop.code == 5
    if not os.fork():
        sys.exit(7)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
    step()
    dist.all_reduce(dygrad.ones([2]), sync_op=False)


def leaves_by_os_exit():
    step()
    dist.all_reduce(dygrad.ones([2]))
    os._exit(0)


def finishes_later():
    step()
    dist.all_reduce(dygrad.ones([2]))
    time.sleep(0.3)
    print("finished")


if action == "sleeps":
    print(os.getpid())
step()
{
    "sleeps": lambda: time.sleep(600),
    "exits": lambda: sys.exit(3),
    "exits_in_c": lambda: ctypes.CDLL(None).exit(0),
    "leaves": lambda: None,
    "waits": dist.barrier,
    "waits_in_a_group": lambda: dist.barrier(group),
    **globals(),
}[action]()
