"""Run whole tasks, each with its Python and its kernels, side by side on threads.

`ThreadPoolExecutor` would refuse work from a thread that outlives the program's main one.
"""

from collections.abc import Callable, Iterable
from contextvars import copy_context
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import Any


def run_each(task: Callable[[Any], None], arguments: Iterable[Any], n_workers: int) -> None:
    """Call `task` on each argument. The caller's thread draws them, only just before their turn.

    After an error or Ctrl-C no more are drawn. The earliest task's error is the one raised.
    """
    if n_workers == 1:
        for argument in arguments:
            task(argument)
        return
    jobs: SimpleQueue = SimpleQueue()
    room, errors = Semaphore(n_workers), dict[int, BaseException]()

    def work() -> None:
        for number, argument in iter(jobs.get, None):
            try:
                task(argument)
            except BaseException as error:
                errors[number] = error
            room.release()

    threads = [Thread(target=copy_context().run, args=[work]) for _ in range(n_workers)]
    try:
        for thread in threads:
            thread.start()
        for job in enumerate(arguments):
            jobs.put(job)
            room.acquire()  # so one job waits while the workers are busy
            if errors:
                break
    finally:
        for _ in threads:
            jobs.put(None)
        for thread in filter(Thread.is_alive, threads):
            thread.join()
    if errors:
        raise errors[min(errors)]
