"""G1 to G3: rasters and tables larger than memory, from file to file under a cap on the heap."""

import contextlib
import re
import resource
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ...commands import generated_csv, scratch
from ...public import public
from ...rasters import generated_geotiff
from ..cases import OURS, Limit, Line
from ..measure import format_time, in_child

REQUIREMENTS = ["polars", "rasterio"]
HEAP_CAP = 10**9
GIGAPIXEL, TENTH = 31_623, 10_000  # sides
N_ROWS = 30_000_000
LEAST_RATE, MOST_GROWTH = 0.7, 12
MODELS = {"default": {}, "texture": {"features": "texture"}, "k-means": {"method": "kmeans"}}


@dataclass
class FileCase(Limit):
    """`measure` takes the folder for its files, and returns the line."""

    def run(self, wanted: Callable[[str], bool], budget: float) -> Line:
        return self.measure(Path(scratch().name)) if wanted(OURS) else Line()


def heap_in_use() -> int:
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def capped(prepare: Callable) -> tuple[float, int]:
    """Return the seconds of prepare()() and its process's peak heap. Linux enforces the cap."""

    def job() -> tuple[float, int]:
        resource.setrlimit(resource.RLIMIT_DATA, (HEAP_CAP, HEAP_CAP))
        sizes, done = [heap_in_use()], threading.Event()

        def watch() -> None:
            while not done.wait(0.02):
                sizes.append(heap_in_use())

        threading.Thread(target=watch, daemon=True).start()
        seconds = timed(prepare())
        done.set()
        return seconds, max(sizes)

    return in_child(job)


def timed(call: Callable) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def shown(seconds: float, heap: int) -> str:
    return f"{format_time(seconds)} ({heap / 1e6:.0f} MB of heap)"


def fit_and_time_in_memory(source: Path, model: Path, options: dict) -> float:
    import rasterio

    with rasterio.open(source) as file:
        image = np.ascontiguousarray(np.moveaxis(file.read(), 0, -1))
    segmenter = public("ImageSegmenter")(5, **options).fit(image[:2048, :2048])
    public("save")(segmenter, model)
    return timed(partial(segmenter.predict, image))


def predicting(model: Path, source: Path) -> Callable:
    output = source.with_name("labels.tif")
    return partial(public("predict_file"), public("load")(model), source, output)


def labelling(name: str, side: int, folder: Path) -> Line:
    """The rate in memory is that on 100 megapixels."""
    small, large = (in_child(partial(generated_geotiff, s, folder)) for s in (TENTH, side))
    model = folder / "model.fcl"
    in_memory = in_child(partial(fit_and_time_in_memory, small, model, MODELS[name]))
    seconds, heap = capped(partial(predicting, model, large))
    rate = in_memory * (side / TENTH) ** 2 / seconds
    others, target = f"100 megapixels in memory {format_time(in_memory)}", f"{LEAST_RATE}x its rate"
    is_met = rate >= LEAST_RATE
    if side != TENTH:
        tenth = capped(partial(predicting, model, small))[0]
        others += f"; from a file {format_time(tenth)}, so growth is {seconds / tenth:.1f}x"
        target, is_met = (
            f"{target}; growth {MOST_GROWTH}x",
            is_met and seconds <= MOST_GROWTH * tenth,
        )
    verdict = "met" if is_met else "missed"
    return Line(shown(seconds, heap), others, "in memory", f"{rate:.2f}x", target, verdict)


def command(*words: object) -> Line:
    def run() -> None:
        with contextlib.redirect_stdout(None):
            if public("main", "fastclust.cli")(list(map(str, words))):
                raise RuntimeError("the command failed")

    return Line(shown(*capped(lambda: run)), target="1 GB of heap", verdict="met")


def segmenting(folder: Path) -> Line:
    source = in_child(partial(generated_geotiff, GIGAPIXEL, folder))
    return command("segment", source, "-k", 5, "-o", folder / "labels.tif")


def generated_table(suffix: str, folder: Path) -> Path:
    import polars as pl

    path = folder / f"{N_ROWS}{suffix}"
    if not path.exists():
        text = path.with_suffix(".csv")
        if not text.exists():
            generated_csv(N_ROWS, folder)
        if suffix == ".parquet":
            pl.scan_csv(text).sink_parquet(path)
    return path


def clustering(suffix: str, folder: Path) -> Line:
    source = in_child(partial(generated_table, suffix, folder))
    return command("cluster", source, "-k", 8, "-o", folder / f"result{suffix}")


CASES = [
    FileCase("G1", "label a gigapixel GeoTIFF", "", partial(labelling, "default", GIGAPIXEL)),
    *[
        FileCase("G1", f"label 100 megapixels, {name}", "", partial(labelling, name, TENTH))
        for name in ("texture", "k-means")
    ],
    FileCase("G2", "segment a gigapixel GeoTIFF k5", "", segmenting),
    FileCase("G3", "cluster 30M x 7 CSV k8", "", partial(clustering, ".csv")),
    FileCase("G3", "cluster 30M x 7 Parquet k8", "", partial(clustering, ".parquet")),
]
