"""How fastclust behaves in a process: imports, forks, threads and Ctrl-C."""

import ctypes.util
import importlib.util
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import fastclust
from fastclust import _kernels
from fastclust._core.runtime import threads


def run(program, **environment):
    """The time limit only turns a hang into a failure."""
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program)],
        capture_output=True, text=True, timeout=300, env={**os.environ, **environment},
    )  # fmt: skip


def copy_without(source, target, *patterns):
    """The default way to copy a file calls a function that Wine 8 lacks."""
    ignore = shutil.ignore_patterns("__pycache__", *patterns)
    shutil.copytree(source, target, ignore=ignore, copy_function=shutil.copy)


def test_nearest_needs_only_numpy():
    result = run("""
        import sys
        from fastclust import nearest
        nearest([[0.0]], [[1.0]])
        print([name for name in ("sklearn", "scipy", "PIL", "tqdm") if name in sys.modules])
    """)
    assert result.stdout.strip() == "[]"


@pytest.mark.parametrize("order", ["fastclust, sklearn.cluster", "sklearn.cluster, fastclust"])
def test_runs_beside_scikit_learn(order):
    result = run(f"""
        import numpy as np, {order}
        X = np.arange(60000.0).reshape(-1, 2)
        for module in {order}:
            print(len(set(module.KMeans(3).fit(X).labels_)))
    """)
    assert result.stdout.split() == ["3", "3"]


def test_ctrl_c_stops_a_pass_that_would_take_hours():
    result = run("""
        import signal, threading, numpy as np
        from fastclust import nearest
        X = np.broadcast_to(np.float32(1), (10**8, 500))
        centers = np.random.default_rng(0).random((5000, 500), np.float32)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        nearest(X, centers)
    """)
    assert result.stderr.strip().endswith("KeyboardInterrupt")


def test_the_instruction_set_can_be_chosen():
    program = "import fastclust; fastclust.show_config()"
    isa = _kernels.available_isas()[-1]
    assert f"instruction set: {isa}" in run(program, FASTCLUST_ISA=isa).stdout
    assert "Set FASTCLUST_ISA to one of" in run(program, FASTCLUST_ISA="mmx").stderr


def test_threadpoolctl_limits_the_threads():
    result = run("""
        import fastclust, threadpoolctl
        with threadpoolctl.threadpool_limits(1):
            fastclust.show_config()
    """, OMP_NUM_THREADS="3")  # fmt: skip
    assert "threads: 1" in result.stdout


def test_a_source_folder_without_kernels_says_so(tmp_path):
    source = Path(fastclust.__file__).parent
    copy_without(source, tmp_path / "unbuilt", "*.so", "*.pyd")
    assert "holds no kernels" in run("import unbuilt", PYTHONPATH=str(tmp_path)).stderr


def test_a_kernel_that_is_not_built_says_so(tmp_path):
    source, copy = Path(_kernels.__file__).parent, tmp_path / "partial"
    if not (source / "base" / "reader.pyx").exists() or not list(source.glob("cpu.*")):
        pytest.skip("needs kernels that were built in the source folder")
    copy_without(source, copy, "reader.*.so", "reader*.pyd")
    error = run("import partial; partial.reader", PYTHONPATH=str(tmp_path)).stderr
    assert "reader is not built yet" in error
    assert "run.py build" in error


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, threads.MAX_THREADS),
        ({"cpu.max": "max 100000"}, threads.MAX_THREADS),
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "800000 100000", "jobs/7/cpu.max": "300000 100000"}, 3),
        ({"jobs/cpu.max": "50000 100000", "jobs/7/cpu.max": "max 100000"}, 1),
        ({"jobs/8/cpu.max": "50000 100000"}, threads.MAX_THREADS),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, threads.MAX_THREADS),
        ({"cpu/old/cpu.cfs_quota_us": "4000", "cpu/old/cpu.cfs_period_us": "1000"}, 4),
    ],
)
def test_cpu_quota(tmp_path, monkeypatch, files, cores):
    for name, text in {**files, "membership": "2:cpu,cpuacct:/old\n0::/jobs/7\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads, "_CGROUPS", tmp_path)
    monkeypatch.setattr(threads, "_MEMBERSHIP", tmp_path / "membership")
    assert threads._cpu_quota.__wrapped__() == cores


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_affinity_set_after_import_is_followed():
    result = run("""
        import os, time
        os.environ.pop("OMP_NUM_THREADS", None)
        from fastclust._core.runtime.threads import resolve_threads
        before, cores = resolve_threads(None), os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(cores)})
        time.sleep(0.001)
        print(resolve_threads(None))
        os.sched_setaffinity(0, cores)
        time.sleep(0.001)
        print(resolve_threads(None) == before)
    """)
    assert result.stdout.split() == ["1", "True"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and GNU OpenMP")
@pytest.mark.parametrize("parent_imports", ["fastclust", "os"])
def test_a_child_forked_after_another_librarys_parallel_region_finishes(parent_imports):
    if not ctypes.util.find_library("gomp"):
        pytest.skip("GNU OpenMP is not installed")
    result = run(f"""
        import ctypes, os, signal, numpy as np, {parent_imports}
        nothing = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
        ctypes.CDLL("libgomp.so.1").GOMP_parallel(nothing, None, 2, 0)
        if os.fork() == 0:
            signal.alarm(100)
            from fastclust import nearest
            X = np.arange(400000.0).reshape(-1, 8)
            nearest(X, X[:100], n_threads=2)
            os._exit(0)
        print(os.wait()[1])
    """)
    assert result.stdout.strip() == "0"


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize(
    ("other", "work"),
    [("faiss", "faiss.Kmeans(2, 3).train(X)"), ("torch", "torch.from_numpy(X).exp()")],
)
def test_runs_beside_another_copy_of_openmp(other, work, is_first):
    if importlib.util.find_spec(other) is None:
        pytest.skip(f"{other} is not installed")
    ours = "import fastclust; print(len(set(fastclust.KMeans(3).fit(X).labels_)))"
    steps = [ours, f"import {other}; {work}"][:: 1 if is_first else -1] * 2
    start = "import numpy as np; X = np.arange(200000, dtype='f4').reshape(-1, 2)"
    assert run("\n".join([start, *steps])).stdout.split() == ["3", "3"]
