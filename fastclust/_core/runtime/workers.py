"""Run whole tasks, each with its Python and its kernels, side by side on threads.

`ThreadPoolExecutor` would refuse work from a thread that outlives the program's main one.
"""

import math
from collections.abc import Callable, Iterable
from contextvars import copy_context
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import Any


def run_each(task: Callable[[Any], None], arguments: Iterable[Any], n_workers: int) -> None:
    """Call `task` on each argument. The caller's thread draws them, only just before their turn.

    An error or Ctrl-C drops the later tasks, and is raised once the running ones have ended. Of
    several errors, the earliest task's is raised.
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
                if number < min(errors.copy(), default=math.inf):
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
        for _ in threads:
            room.acquire()  # until all have ended
    except BaseException as error:
        errors[-1] = error
    finally:
        for _ in threads:
            jobs.put(None)
        for thread in filter(Thread.is_alive, threads):
            thread.join()
    if errors:
        raise errors[min(errors)]
