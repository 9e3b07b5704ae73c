"""Keeps models usable in the children of os.fork, such as the workers of multiprocessing."""

import os
import threading
import weakref
from collections.abc import Callable

_registry = threading.RLock()
_locks: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_held: "list[threading.RLock]" = []


def call_lock() -> "threading.RLock":
    """A lock to hold during a call. A fork waits for it.

    A child has only the thread that forked. If another were in a call, the child would get a state
    that is half updated, and a lock that nothing releases.
    """
    lock = threading.RLock()
    with _registry:
        _locks.add(lock)
    return lock


def cleanup(owner: object, action: Callable[[], object]) -> "weakref.finalize[[], object]":
    """As weakref.finalize, but a child leaves alone what its parent still uses."""
    maker = os.getpid()
    return weakref.finalize(owner, lambda: action() if os.getpid() == maker else None)


def _wait_for_calls() -> None:
    _registry.acquire()
    for lock in list(_locks):
        lock.acquire()
        _held.append(lock)


def _allow_calls() -> None:
    while _held:
        _held.pop().release()
    _registry.release()


os.register_at_fork(
    before=_wait_for_calls, after_in_parent=_allow_calls, after_in_child=_allow_calls
)
