"""The locks on the state of the whole process, which a fork must find free."""

import _thread
import os

#: A thread that holds one of these may take only those that follow it.
switch, frameworks, config, reports = _ALL = [_thread.RLock() for _ in range(4)]

# The handlers that precede a fork run in reverse order.
for _lock in reversed(_ALL):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
