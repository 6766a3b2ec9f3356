"""What ``cluster`` says of its clusters: whether to believe them, and what each one is."""

from argparse import Namespace
from dataclasses import dataclass, field

import numpy as np
import polars as pl

import fastclust

from ..._core.data.axes import unit_length
from ..._core.data.draws import even_ids
from ..._core.data.rows import as_rows
from ..._core.kmeans.training_set import TrainingSet
from ..._core.runtime.threads import resolve_threads
from ..._core.tabular.profiles import Profiles, describing_rows, profile
from ..._core.validity.outliers import OutlierScale
from ..._core.validity.stability import N_RESAMPLES, STABLE
from ..._core.validity.structure import Evidence
from ...io.tables.columns import find_columns, listing
from ...io.tables.table import Table
from ..report import Report, count
from .clusters import describe_centers, describe_unassigned
from .encoding import Encoded, columns_to_describe, parsed, text_of
from .fitting import Fit
from .results import DECIMALS
from .sizes import has_limits

_MOST_JUDGED, _MOST_PROFILED = 30, 100  # clusters; more are a codebook, which nobody reads
_MOST_PROFILED_COLUMNS = 2048
_LONGEST_DESCRIBED = 12  # numbers in a vector; a longer one's mean nothing one by one
_CAPTION_LENGTH = 60
_FEWEST_JUDGED = 20  # rows; chance makes any pattern of fewer
_RESAMPLED_ROWS = 2048
_CERTAIN, _CERTAINTY_ROWS = 0.9, 20_000
_LONG_TAIL = r"^(-?[1-9][0-9]*\.[0-9]{4})[0-9]+$"
_VERDICTS = {
    "clear": "They are distinct groups.",
    "weak": "The structure is weak: some overlap, so take them as a partition of a continuum.",
    "none": "There is no clear structure: random data of this shape splits about as well, so this "
    "is a partition of a continuum, with no distinct groups.",
}


@dataclass
class Findings:
    """Keeps the rows that describe the clusters as the table is written, and then says all."""

    encoded: Encoded
    fit: Fit
    arguments: Namespace
    verdict: list[str] = field(default_factory=list)
    profiles: Profiles | None = None

    def __post_init__(self) -> None:
        X, labels, sizes = self.encoded.X, self.fit.labels, self.fit.sizes[1:]
        self._is_profiled = len(sizes) <= _MOST_PROFILED and X.shape[1] <= _MOST_PROFILED_COLUMNS
        self._is_profiled &= has_limits(self.arguments) or bool(
            self.arguments.clusters or self.fit.scores or self.fit.bics
        )
        self._kept: dict[int, pl.DataFrame] = {}
        if self._is_profiled or self.arguments.outliers:
            self._ids = describing_rows(labels, sizes, X.shape[1])
            self._sample, self._labels = self._points(X[self._ids]), np.asarray(labels[self._ids])
            self._scale = OutlierScale.of(self.fit.centers, sizes, self._sample, self._labels)

    def see(self, batch: Table) -> dict[str, np.ndarray]:
        """Keep a batch's share of the sample, and return its columns for ``--outliers``."""
        if self._is_profiled:
            start, stop = self._ids.searchsorted([batch.span.start, batch.span.stop])
            if start < stop:
                self._kept[start] = parsed(batch, self._ids[start:stop] - batch.rows_above).cells
                self._source = batch.source
        if not self.arguments.outliers:
            return {}
        points = self._points(self.encoded.X[batch.span])
        distances, scores = self._scale.measure(points, self.fit.labels[batch.span])
        return {"distance": distances.round(DECIMALS), "outlier_score": scores.round(3)}

    def describe(self, report: Report) -> None:
        fit, encoding = self.fit, self.encoded.encoding
        stability = self._judge(report)
        for line in self.verdict:
            report.add(line)
        centers = encoding.decode(fit.centers)
        spreads = np.sqrt(encoding.summary.variance).clip(np.finfo(np.float32).tiny)
        describe_centers(fit.sizes, centers, report, not self._kept, spreads)
        if self._kept:
            self.profiles = self._profile()
            self.profiles.stability = stability
            for line in ("", *self.profiles.lines(), ""):
                report.add(line)
            for facts, more in zip(report.facts["clusters"], self.profiles.to_dicts(), strict=True):
                facts |= more
        describe_unassigned(fit.sizes, report)

    def _judge(self, report: Report) -> np.ndarray | None:
        """Put the structure, the stability and the choice of k into words."""
        fit, X, arguments, say = self.fit, self.encoded.X, self.arguments, self.verdict.append
        k, stability = len(fit.centers), None
        say(f"Found {count(int((fit.sizes[1:] > 0).sum()), 'cluster')}.")
        is_enough = fit.sizes[1:].sum() >= max(_FEWEST_JUDGED, 2 * k) and fit.sizes[1:].all()
        if 1 < k <= _MOST_JUDGED and is_enough and self._is_profiled:
            if arguments.method == "gmm":  # whose clusters may be long, or lie inside each other
                self.verdict[0] += " " + self._certainty(report)
            else:
                rows = as_rows(X, arguments.metric)
                table = TrainingSet(rows, fit.weights, fit.centers[0], None)
                centers = {k: np.nan_to_num(fit.centers)}
                evidence = Evidence(table, centers, resolve_threads(arguments.threads))
                self.verdict[0] += " " + _VERDICTS[structure := evidence.structure(k)]
                report.add(structure=structure)
            if arguments.method == "kmeans" and not has_limits(arguments):
                stability = evidence.stabilities(k, N_RESAMPLES // (1 if fit.scores else 2))
            elif arguments.method != "adaptive":
                stability = fastclust.cluster_stability(fit.estimator, X, max_rows=_RESAMPLED_ROWS)
        if stability is not None and (shaky := np.flatnonzero(stability.round(2) < STABLE)).size:
            say(
                f"Stability is under {STABLE} for cluster{'s' * (len(shaky) > 1)} "
                f"{listing([*map(str, shaky)])}: other rows would give other borders."
            )
        if fit.candidates:
            finer, most = fit.candidates.finer(k), max(fit.scores)
            line = f"The number was chosen from {min(fit.scores)} to {most}; -k sets another."
            if finer:
                line += f" Finer choices that are stable: {listing([*map(str, finer)])}."
            elif k == most > 2 and report.facts.get("structure") != "none":
                line += " More may fit better."
            say(line)
            report.add(scores=fit.scores, finer=finer)
        elif has_limits(arguments) and not arguments.clusters:
            say("That is the fewest that the sizes allow; -k sets another number.")
        if fit.bics:
            more = " More may fit better." * (k == max(fit.bics) > 1)
            say(f"The number was chosen by BIC from 1 to {max(fit.bics)}; -k sets another.{more}")
            report.add(bics=fit.bics)
        if len(fit.outliers):
            rows_ = (fit.outliers + 1).tolist()
            say(
                f"Set aside as outliers, and then given the nearest cluster: data row"
                f"{'s' * (len(rows_) > 1)} {listing([*map(str, rows_)])}. --outliers scores all."
            )
        report.add(outliers=fit.outliers.tolist())
        return stability

    def _certainty(self, report: Report) -> str:
        rows = self.encoded.X[even_ids(len(self.encoded.X), _CERTAINTY_ROWS)]
        share = float((self.fit.estimator.predict_proba(rows).max(axis=1) >= _CERTAIN).mean())
        report.add(certain=share)
        return (
            f"{share:.0%} of the rows belong to theirs with a probability of {_CERTAIN} or more. "
            "A skewed or curved group takes several."
        )

    def _profile(self) -> Profiles:
        sample, used = Table(self._source, pl.concat(self._kept.values())), self.encoded.used
        table = columns_to_describe(self.encoded, sample, self._ids)
        distances = self._scale.measure(self._sample, self._labels)[0]
        names = [*used.names, *self.encoded.encoding.levels]
        in_vectors = set(used.names) - set(used.columns)
        if has_embedding := len(in_vectors) > _LONGEST_DESCRIBED:
            table = table.select({*table.numeric, *table.categories} - in_vectors)
        found = profile(table, self._labels, self.fit.sizes[1:], names, distances, self._ids)
        excluded = {sample.names[p] for p in find_columns(sample, self.arguments.exclude)}
        found.other_traits = [
            trait._replace(is_outcome=trait.column in excluded) for trait in found.other_traits
        ]
        text = _longest_text(sample) if has_embedding else None
        for i, rows in enumerate(found.typical_rows):
            if has_embedding and rows:
                cell = text_of(sample, text)[int(self._ids.searchsorted(rows[0]))] if text else None
                found.captions[i] = _caption(cell, rows[0])
        if self.arguments.report:
            plain = zip(sample.names, sample.cells.dtypes, strict=True)
            shown = found.columns_to_show([n for n, dtype in plain if not dtype.is_nested()])
            shown += [text] if text and text not in shown else []
            cells = {
                name: text_of(sample, name).fill_null("").str.replace(_LONG_TAIL, "$1")
                for name in shown
            }
            for row in (row for rows in found.typical_rows for row in rows):
                place = int(self._ids.searchsorted(row))
                found.examples[row] = {"data row": row + 1} | {n: cells[n][place] for n in shown}
        return found

    def _points(self, X: np.ndarray) -> np.ndarray:
        return unit_length(np.array(X)) if self.arguments.metric == "cosine" else np.asarray(X)


def _longest_text(sample: Table) -> str | None:
    """Return the column that most likely says what each row is, such as its text or its path."""
    lengths = {
        name: column.unique().str.len_bytes().sum()
        for name, column in zip(sample.names, sample.cells.get_columns(), strict=True)
        if column.dtype == pl.String
    }
    return max(lengths, key=lengths.__getitem__, default=None)


def _caption(text: str | None, row: int) -> str:
    """Name a cluster after its most typical row, on one line and with no terminal codes."""
    words = "".join(c if c.isprintable() else " " for c in (text or "")[:1000]).split()
    if not (line := " ".join(words)):
        return f"like data row {row + 1}"
    if len(line) > _CAPTION_LENGTH:  # the end of a path or an address says the most
        line = f"{line[:_CAPTION_LENGTH]}..." if words[1:] else f"...{line[-_CAPTION_LENGTH:]}"
    return f'like "{line}"'
