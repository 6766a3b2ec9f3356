import subprocess
import sys
import threading

import pytest
from numpy.testing import assert_array_equal

from fastclust import ImageSegmenter
from fastclust._core.runtime.workers import run_each
from fastclust.image.data.scene import Scene
from fastclust.image.data.tiles import share_threads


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


def test_memory_limits_the_tiles_at_work(rng):
    model = ImageSegmenter(2, n_threads=16, channel_axis=None).fit(rng.normal(size=(8, 9, 10)))
    extractor = model._labeller(Scene((8, 9, 10))).extractor._replace(n_threads=16)
    assert extractor.workers(extractor.split((900, 900, 900), 100, 2), 2, False) == (1, 16)
    assert extractor.workers(extractor.split((9000, 9000), 40, 2), 2, False) == (5, 3)
    assert extractor.workers(extractor.split((9000, 9000), 40, 2), 2, True) == (1, 16)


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


@pytest.mark.parametrize(
    ("n_tiles", "n_threads", "expected"),
    [(1, 16, (1, 16)), (0, 2, (1, 2)), (9, 1, (1, 1)), (3, 2, (1, 2)), (4, 2, (2, 1)),
     (100, 16, (4, 4)), (100, 6, (3, 2))],
)  # fmt: skip
def test_tiles_share_the_threads_where_that_leaves_none_idle(n_tiles, n_threads, expected):
    assert share_threads(n_tiles, n_threads, 4) == expected


@pytest.mark.parametrize("method", ["auto", "kmeans"])
def test_tiles_side_by_side_give_the_bits_of_one_thread(rng, method):
    truth = rng.integers(1, 4, (8, 8)).repeat(30, axis=0).repeat(30, axis=1)
    image = 40 * truth[..., None] + rng.normal(0, 20, (*truth.shape, 3))
    labels = truth * (rng.random(truth.shape) < 0.02) if method == "auto" else None
    one, four = (
        ImageSegmenter(3, method=method, tile_size=60, n_threads=count, random_state=0)
        .fit(image, labels)
        .predict_proba(image)
        for count in (1, 4)
    )
    assert_array_equal(one, four)
