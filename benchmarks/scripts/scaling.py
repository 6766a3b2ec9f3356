"""Time large default fits on 1 to 16 threads, and find the share of their work that is serial.

For that share, a fit asks for 16 threads, but a stand-in for OpenMP's entry point runs each
parallel loop on the caller's thread and adds up its CPU time. All else is serial: Python, NumPy,
BLAS, the rest of each kernel, and loops that a kernel finds too short for a second thread.
`segment` hands several tiles at once to other threads, serial steps and all, so a second share
counts only what is left on the caller's thread.
The stand-in needs Linux, kernels built by GCC, and `cc`.
"""

import argparse
import cProfile
import ctypes
import os
import pstats
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from ..peers.measure import best_time, format_time, in_child
from ..workloads.datasets import Unavailable, blobs, data_file, fashion_mnist
from ..workloads.images import aerial
from ..workloads.public import public

THREADS = (1, 2, 4, 8, 16)
STAND_IN = b"""
#include <time.h>
static _Atomic long all_threads;  /* nanoseconds in parallel loops */
static _Thread_local long this_thread;
double parallel_seconds(int own) { return 1e-9 * (own ? this_thread : all_threads); }
static long now(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return 1000000000 * t.tv_sec + t.tv_nsec;
}
void GOMP_parallel(void (*loop)(void*), void* data, unsigned n_threads, unsigned flags) {
    long began = now();
    loop(data);
    long spent = now() - began;
    all_threads += spent;
    this_thread += spent;
}
"""


def fit(name: str, size: object, load: Callable) -> Callable:
    X = load()
    return lambda n_threads: public(name)(size, random_state=0, n_threads=n_threads).fit(X)


def segment_photo() -> Callable:
    from fastclust.io.images.scene import open_image

    image = open_image(data_file("rasters/photo_16mp.jpg")).crop().values
    return partial(public("segment"), image, random_state=0)


def segment_scribbled() -> Callable:
    scene = aerial("t4_1")
    return partial(public("segment"), scene.image, labels=scene.scribbles, random_state=0)


narrow_rows = partial(blobs, 1_000_000, 16, 50, 1.0)
CASES = {
    "k-means, 1M x 16, 32": partial(fit, "KMeans", 32, narrow_rows),
    "k-means, Fashion-MNIST, 256": partial(fit, "KMeans", 256, fashion_mnist),
    "fuzzy c-means, 1M x 16, 32": partial(fit, "FuzzyCMeans", 32, narrow_rows),
    "batch map, 1M x 16, 20 x 20": partial(fit, "SelfOrganizingMap", (20, 20), narrow_rows),
    "segment, 16 megapixels": segment_photo,
    "segment, satellite image with labels": segment_scribbled,
}


def serial_shares(prepare: Callable, n_profiled: int) -> list[float]:
    """Run in a process that has loaded no kernel yet, so that they all bind to the stand-in."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/stand_in.so"
        command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", path]
        subprocess.run(command, input=STAND_IN, check=True)
        parallel = ctypes.CDLL(path, ctypes.RTLD_GLOBAL).parallel_seconds
    parallel.restype = ctypes.c_double

    def own_serial() -> float:
        return time.thread_time() - parallel(True)

    def clocks() -> np.ndarray:
        return np.array([time.process_time(), time.process_time() - parallel(False), own_serial()])

    call = partial(prepare(), n_threads=THREADS[-1])
    with threadpool_limits(1, "blas"):
        call()
        if not parallel(False):
            raise Unavailable("the kernels do not use GCC's OpenMP")
        began = clocks()
        call()
        total, *serial = clocks() - began
        if n_profiled:
            profile = cProfile.Profile(lambda: 1e3 * own_serial())
            profile.runcall(call)
            print(f"The caller's serial milliseconds, in a call of {total * 1e3:.0f}:")
            pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(n_profiled)
    return [part / total for part in serial]


def time_threads(prepare: Callable, counts: list[int]) -> list[float]:
    call = prepare()
    call(n_threads=counts[-1])  # imports and warms up
    return [best_time(partial(call, n_threads=count), 1)[0] for count in counts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", default="", help="run only the cases with this in their name")
    parser.add_argument(
        "--profile", type=int, default=0, metavar="N", help="list the N longest serial functions"
    )
    options = parser.parse_args()
    counts = [count for count in THREADS if count <= len(os.sched_getaffinity(0))]
    columns = ["Work", "Serial share", "On the caller", *(f"Threads: {n}" for n in counts)]
    print("|", " | ".join(columns), "|")
    print("|---" * (3 + len(counts)) + "|", flush=True)
    for name, prepare in CASES.items():
        if options.case not in name:
            continue
        try:
            times = in_child(partial(time_threads, prepare, counts))
            shares = in_child(partial(serial_shares, prepare, options.profile))
        except Unavailable as reason:
            print(f"| {name} | Skipped: {reason} |", flush=True)
            continue
        cells = [format_time(times[0])] + [f"{times[0] / each:.2f}x" for each in times[1:]]
        print(f"| {name} | {shares[0]:.1%} | {shares[1]:.1%} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
