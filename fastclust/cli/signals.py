"""Stop as after Ctrl-C on any request to end, so that drafts and copies of input are removed."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import current_thread, main_thread
from typing import Any

_ENDINGS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]


def endings_as_interrupts() -> AbstractContextManager[None]:
    """A signal that the caller handles, or ignores as `nohup` does, stays as it is."""
    fatal = [number for number in _ENDINGS if signal.getsignal(number) == signal.SIG_DFL]
    return _handled(fatal if current_thread() is main_thread() else [], signal.default_int_handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off an interrupt until the block ends."""
    received: list[int] = []
    with _handled([signal.SIGINT, *_ENDINGS], lambda number, _: received.append(number)):
        yield
    for number in received:
        signal.raise_signal(number)


@contextmanager
def _handled(numbers: Iterable[int], handler: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
