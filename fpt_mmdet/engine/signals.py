"""Turn SIGTERM and Ctrl-C into a request to stop, which the loop honours between iterations."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from multiprocessing.sharedctypes import RawValue
from multiprocessing.util import Finalize
from typing import Any

SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Stopped(SystemExit):
    """Training has stopped on a signal. The exit status is the shell's for that signal."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)


class StopRequest:
    #: The signal that asked to stop, or 0.
    number = 0

    def __init__(self, on_request: Callable[[], None] = lambda: None) -> None:
        self.on_request = on_request

    @contextmanager
    def listening(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield  # only the main thread may handle signals
            return
        previous = {number: signal.signal(number, self._note) for number in SIGNALS}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        # SIGTERM often comes twice, from SLURM and from torchrun. A second Ctrl-C means now.
        if number == self.number == signal.SIGINT:
            raise KeyboardInterrupt
        self.number = number
        self.on_request()


@cache
def _exiting() -> Any:
    flag = RawValue("b", False)
    # This runs just before multiprocessing ends its children, however the process was started.
    Finalize(None, setattr, (flag, "value", True), exitpriority=100)
    return flag


class ShieldedWorker:
    """A `worker_init_fn` after which a signal to the whole job leaves the worker alive.

    A worker that died would crash the training process before it could save.
    """

    def __init__(self, initialise: Callable[[int], None] | None) -> None:
        self.initialise, self.parent_is_exiting = initialise, _exiting()

    def __call__(self, worker: int) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, self._end_with_parent)
        if self.initialise is not None:
            self.initialise(worker)

    def _end_with_parent(self, *_: object) -> None:
        if self.parent_is_exiting.value:  # multiprocessing ends its children with SIGTERM
            os._exit(0)
