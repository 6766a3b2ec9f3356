"""Run whole tasks, each with its Python and its kernels, side by side on threads."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import Any


def run_each(task: Callable[[Any], None], arguments: Iterable[Any], n_workers: int) -> None:
    """Call `task` on each argument. The caller's thread draws them, only just before their turn.

    An error or Ctrl-C drops the tasks that wait. The earliest task's error is the one raised.
    """
    if n_workers == 1:
        for argument in arguments:
            task(argument)
        return
    pool, futures, pending = ThreadPoolExecutor(n_workers), [], set[Future]()
    try:
        for argument in arguments:
            futures.append(pool.submit(copy_context().run, task, argument))
            pending.add(futures[-1])
            if len(pending) > n_workers:
                done, pending = wait(pending, return_when=FIRST_COMPLETED)
                if any(future.exception() for future in done):
                    break
        for future in futures:
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)
