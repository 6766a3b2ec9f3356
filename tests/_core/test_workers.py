import subprocess
import sys
import threading

import pytest

from fastclust._core.runtime.workers import run_each


@pytest.mark.parametrize("n_workers", [1, 2, 5])
def test_the_caller_draws_each_argument_shortly_before_its_turn(n_workers):
    done, leads, drawers = [], [], set()

    def arguments():
        for number in range(50):
            leads.append(number - len(done))
            drawers.add(threading.current_thread())
            yield number

    run_each(done.append, arguments(), n_workers)
    assert sorted(done) == list(range(50))
    assert max(leads) <= n_workers
    assert drawers == {threading.current_thread()}


def test_the_earliest_error_is_raised_though_a_later_one_comes_first():
    has_failed, begun = threading.Event(), []

    def task(number):
        begun.append(number)
        if number == 0:
            has_failed.wait()
        has_failed.set()
        raise ValueError(f"task {number}")

    with pytest.raises(ValueError, match="task 0"):
        run_each(task, range(1000), 2)
    assert len(begun) <= 3


def test_an_interrupted_caller_leaves_no_thread():
    def arguments():
        yield from range(5)
        raise KeyboardInterrupt

    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        run_each(abs, arguments(), 3)
    assert set(threading.enumerate()) <= before


def test_an_interrupt_drops_the_task_that_waits(monkeypatch):
    begun, both_run, has_stopped = [], threading.Barrier(3), threading.Event()
    join = threading.Thread.join
    monkeypatch.setattr(threading.Thread, "join", lambda self: (has_stopped.set(), join(self)))

    def task(number):
        begun.append(number)
        both_run.wait(60)
        has_stopped.wait(60)

    class Interrupted(threading.Semaphore):
        def acquire(self):
            if not super().acquire(blocking=False):
                both_run.wait(60)
                raise KeyboardInterrupt

    monkeypatch.setattr("fastclust._core.runtime.workers.Semaphore", Interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_each(task, range(9), 2)
    assert sorted(begun) == [0, 1]


@pytest.mark.skipif((3, 12) <= sys.version_info < (3, 12, 3), reason="they start no late thread")
def test_a_thread_may_outlive_the_main_one():
    code = """
import threading
from fastclust._core.runtime.workers import run_each
def late():
    threading.main_thread().join()
    done = []
    run_each(done.append, range(4), 2)
    print(sum(done))
threading.Thread(target=late).start()
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "6"
