# cython: auto_pickle=False
"""A block that Ctrl-C and other signal handlers wait for.

Blocking the signals would not do: another thread would take them, and the handler would still run here.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident

import os
import signal
from _signal import getsignal  # the one in `signal` spends a microsecond on enums
from threading import main_thread


cdef extern from "<signal.h>" nogil:
    """
    static volatile sig_atomic_t dg_arrived[NSIG];
    static struct sigaction dg_actions[NSIG];
    static void dg_note_signal(int number) { dg_arrived[number] = 1; }

    static void dg_hold_signal(int number) {
        struct sigaction noting = {.sa_handler = dg_note_signal, .sa_flags = SA_RESTART};
        dg_arrived[number] = 0;
        sigaction(number, &noting, &dg_actions[number]);
    }

    static void dg_release_signal(int number, int delivers) {
        sigaction(number, &dg_actions[number], NULL);
        if (delivers && dg_arrived[number]) raise(number);
    }
    """
    void dg_hold_signal(int number)
    void dg_release_signal(int number, bint delivers)

cdef tuple STOPPING = tuple(
    [int(getattr(signal, f"SIG{name}")) for name in "INT TERM HUP USR1 USR2 ALRM VTALRM PROF XCPU".split()]
)
cdef list held = []


def _release(delivers=True):
    while held:
        dg_release_signal(held.pop(), delivers)


def _release_in_child():
    _release(False)


os.register_at_fork(after_in_child=_release_in_child)


cdef class SignalsHeld:
    cdef bint holds

    def __enter__(self):
        self.holds = not held and <unsigned long>PyThread_get_thread_ident() == main_thread().ident
        if not self.holds:
            return
        for number in STOPPING:
            if callable(getsignal(number)):
                held.append(number)
                dg_hold_signal(number)
        try:
            PyErr_CheckSignals()  # one that came just before must not land inside
        except BaseException:
            _release()
            raise

    def __exit__(self, *exception):
        if self.holds:
            _release()
