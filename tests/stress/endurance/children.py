"""Forked children, which are much cheaper than new interpreters."""

import os
import signal
import sys
import traceback


def start(function, *args):
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        signal.alarm(120)  # ends a hang
        try:
            function(*args)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return child


def status_of(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
