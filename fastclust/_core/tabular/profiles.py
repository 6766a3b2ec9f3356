"""What sets each cluster apart, in the table's own columns and units.

A trait's *effect* is the cluster's mean less the table's, in the table's standard deviations. For
numbers it is taken of their ranks, so that neither units nor a few large values decide it. For a
category it is taken of each level's indicator.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..data.labels import labels_in_use, total_by_label
from .columns import Categories, Columns
from .encoding import MAX_LEVELS

NOTABLE, _PLAIN, _STRONG = 0.3, 0.55, 1.3  # effects; the top tenth of a column has 1.56
_NAME_PARTS, _MOST_NAME_PARTS = 2, 4
_LEAST_LEVEL_SHARE = 0.01
_TYPICAL_ROWS, _TYPICAL_COLUMNS = 3, 8
_ALL_ROWS, _SAMPLE_ROWS, _SAMPLE_CELLS, _ROWS_PER_CLUSTER = 50_000, 20_000, 2_000_000, 200
_CLUSTERS_ACROSS = 15


class Trait(NamedTuple):
    """A column, or one level of a category, over the clusters. NaN is for no values."""

    column: str
    level: Any
    statistic: str  # "median", "mean" or "share"
    overall: float
    values: np.ndarray
    effects: np.ndarray
    is_outcome: bool = False  # the user kept it out of the clustering, and expects to see it

    @property
    def title(self) -> str:
        if self.level is not None:
            return f"{self.column}: {self.level}"
        return self.column + " (mean)" * (self.statistic == "mean")

    def text(self, value: float) -> str:
        """Show three digits, and more where it takes more to tell the clusters apart."""
        if value != value:
            return "-"
        if self.statistic == "share":
            return f"{value:.0%}"
        size = min(abs(value), 10 * (np.nanmax(self.values) - np.nanmin(self.values)) or np.inf)
        if value and not 1e-4 < abs(value) < 1e12:
            return f"{value:.3g}"
        digits = f"{value:z,.{int(np.clip(2 - np.floor(np.log10(size or 1)), 0, 8))}f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits


@dataclass
class Profiles:
    """Clusters in the order of `labels`. Traits come in the order of how much they tell apart."""

    labels: list[Any]
    sizes: np.ndarray
    traits: list[Trait]
    other_traits: list[Trait]  # of the columns that took no part
    typical_rows: list[list[int]]
    stability: np.ndarray | None = None
    examples: dict[int, dict[str, Any]] = field(default_factory=dict, repr=False)
    captions: dict[int, str] = field(default_factory=dict, repr=False)  # names where traits fail

    @property
    def shares(self) -> np.ndarray:
        return self.sizes / max(self.sizes.sum(), 1)

    def distinctive(self, cluster: int, other: bool = False) -> list[Trait]:
        """Return a cluster's notable traits, strongest first, with one level of each category."""
        found: dict[str, Trait] = {}
        traits = self.other_traits if other else self.traits
        for trait in sorted(traits, key=lambda trait: -abs(trait.effects[cluster])):
            effect = trait.effects[cluster]
            if (abs(effect) if trait.level is None else effect) >= NOTABLE:
                found.setdefault(trait.column, trait)
        return list(found.values())

    @property
    def names(self) -> list[str]:
        """A few words for each cluster, and more for those that they would not tell apart."""
        phrases = [list(self._phrases(i))[:_MOST_NAME_PARTS] for i in range(len(self.sizes))]
        names = []
        for i, own in enumerate(phrases):
            n = _NAME_PARTS
            while n < len(own) and sum(set(own[:n]) <= set(p[: n + 1]) for p in phrases) > 1:
                n += 1
            names.append(", ".join(own[:n]) or self.captions.get(i, "near the average"))
        return [name if n else "no rows" for name, n in zip(names, self.sizes, strict=True)]

    def columns_to_show(self, names: list[str]) -> list[str]:
        """Return what typical rows show: a first column of names, and the telling columns."""
        described = [trait.column for trait in (*self.traits, *self.other_traits)]
        first = sorted(set(names) - set(described), key=names.index)[:1]
        telling = (name for name in described if name in names)
        return list(dict.fromkeys([*first, *telling]))[:_TYPICAL_COLUMNS]

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return plain data for each cluster."""

        stability = np.full(len(self.sizes), np.nan) if self.stability is None else self.stability

        def plain(trait: Trait, i: int) -> dict[str, Any]:
            numbers = {"value": trait.values[i], "overall": trait.overall}
            return {"column": trait.column, "level": trait.level, "statistic": trait.statistic} | {
                key: float(x) if np.isfinite(x) else None
                for key, x in (numbers | {"effect": trait.effects[i]}).items()
            }

        return [
            {
                "cluster": self.labels[i],
                "size": int(self.sizes[i]),
                "name": name,
                "traits": [plain(trait, i) for trait in self.distinctive(i)],
                "other_traits": [plain(trait, i) for trait in leading(self.other_traits, 40)],
                "typical_rows": self.typical_rows[i],
                "stability": None if np.isnan(stability[i]) else float(stability[i]),
            }
            for i, name in enumerate(self.names)
        ]

    def lines(self, most_clusters: int = 30, most_traits: int = 12) -> list[str]:
        """Return a table of the clusters, and one of the traits that tell them apart best."""
        shown = range(min(len(self.sizes), most_clusters))
        columns = [["cluster", *map(str, self.labels)], ["size", *(f"{n:,}" for n in self.sizes)]]
        columns.append(["share", *(f"{x:.0%}" if x >= 0.01 else f"{x:.1%}" for x in self.shares)])
        if self.stability is not None:
            columns.append(["stability", *(f"{x:.2f}".replace("nan", "-") for x in self.stability)])
        rows = list(zip(*columns, ["what sets it apart", *self.names], strict=True))
        lines = _aligned(rows[: len(shown) + 1], -1)
        if len(shown) < len(self.sizes):
            return [*lines, f"and {len(self.sizes) - len(shown):,} more"]
        if len(shown) > _CLUSTERS_ACROSS:
            return lines
        table: list[Any] = []
        for title, traits in (
            ("medians and shares", leading(self.traits, most_traits)),
            ("not used to cluster", leading(self.other_traits, most_traits * 2 // 3)),
        ):
            if traits:
                table += [[""] * (len(shown) + 2), [title, "all", *map(str, self.labels)]]
                table += [[t.title[:44], *map(t.text, (t.overall, *t.values))] for t in traits]
        return lines + _aligned(table, 0)

    def _phrases(self, cluster: int) -> Iterator[str]:
        seen = set()
        for trait in self.distinctive(cluster):
            effect, value = trait.effects[cluster], trait.values[cluster]
            is_flag = trait.level is None and trait.statistic == "share"
            if is_flag and (value > 0.5) == (effect > 0):
                yield f"{trait.column}: {int(effect > 0)}"
            elif trait.level is None:
                side = "high" if effect > 0 else "low"
                degree = (
                    "very " if abs(effect) > _STRONG else "fairly " * bool(abs(effect) < _PLAIN)
                )
                yield f"{degree}{side} {trait.column}"
            elif value > 0.5 and (key := trait.values.tobytes()) not in seen:
                seen.add(key)  # columns may repeat one fact, such as "no internet service"
                yield trait.title


def leading(traits: list[Trait], count: int) -> list[Trait]:
    """Return the first traits, with a level of every category before a second of any.

    Outcomes get a place before all else. A share that only repeats or mirrors another is left out.
    """
    found: list[tuple[int, int]] = []
    seen, turns = set[bytes](), Counter[str]()
    for place, trait in sorted(enumerate(traits), key=lambda pair: not pair[1].is_outcome):
        if trait.statistic == "share" and len(trait.values) > 1:
            keys = {
                (shares + 1e-12).round(9).tobytes() for shares in (trait.values, 1 - trait.values)
            }
            if keys & seen:
                continue
            seen |= keys
        # A level that tells the clusters little waits for the strong second levels of others.
        turn = turns[trait.column] + 2 * (abs(trait.effects).max() < NOTABLE)
        found.append((-1 if trait.is_outcome and not turns[trait.column] else turn, place))
        turns[trait.column] += 1
    return [traits[place] for place in sorted(place for _, place in sorted(found)[:count])]


def describing_rows(labels: np.ndarray, sizes: np.ndarray, n_columns: int) -> np.ndarray:
    """Return the rising numbers of all rows or, of a large table, of a sample of each cluster."""
    if len(labels) <= min(_ALL_ROWS, _SAMPLE_CELLS // n_columns):
        return np.arange(len(labels))
    share = min(_SAMPLE_ROWS, _SAMPLE_CELLS // n_columns) / len(labels)
    rates = np.append(np.maximum(share, _ROWS_PER_CLUSTER / np.maximum(sizes, 1)), 0)
    rng, found = np.random.default_rng(0), []
    for start in range(0, len(labels), _SAMPLE_CELLS):
        part = labels[start : start + _SAMPLE_CELLS]
        draws = rng.random(len(part), np.float32)
        ids = np.flatnonzero(draws < rates.max())
        found.append(start + ids[draws[ids] < rates[part[ids]]])
    return np.concatenate(found)


def profile(
    table: Columns, labels: np.ndarray, sizes: np.ndarray, used: Collection[str],
    distances: np.ndarray, row_numbers: np.ndarray,
) -> Profiles:  # fmt: skip
    """Describe clusters by some of their rows, each of which stands for its share of `sizes`."""
    k = len(sizes)
    weights = (sizes / np.maximum(total_by_label(labels, None, k), 1))[labels] * (labels >= 0)
    numeric = zip(table.numeric, table.numbers.T, strict=True)
    traits = [t for pair in numeric for t in _of_numbers(*pair, labels, weights, k)]
    for name, column in table.categories.items():
        traits += _of_levels(name, column, labels, weights, k)
    # Halfway between counting clusters and counting rows, so that small clusters show too.
    traits.sort(key=lambda t: (-round(float((np.sqrt(sizes) * t.effects**2).sum()), 6), t.overall))
    order = np.lexsort((distances, labels))
    starts = labels[order].searchsorted(np.arange(k + 1))
    typical = [order[starts[i] : starts[i + 1]][:_TYPICAL_ROWS] for i in range(k)]
    taking_part = set(used)
    return Profiles(
        list(range(k)),
        sizes,
        [trait for trait in traits if trait.column in taking_part],
        [trait for trait in traits if trait.column not in taking_part],
        [row_numbers[ids].tolist() for ids in typical],
    )


def _of_numbers(
    name: str, column: np.ndarray, labels: np.ndarray, weights: np.ndarray, k: int
) -> Iterator[Trait]:
    ids = np.flatnonzero(np.isfinite(column) & (weights > 0))
    if not len(ids):
        return
    ids = ids[column[ids].argsort()]
    values, labels, weights = column[ids].astype(np.float64), labels[ids], weights[ids]
    ties = np.r_[0, (values[1:] != values[:-1]).cumsum()]
    masses = np.bincount(ties, weights) / weights.sum()
    cumulative = masses.cumsum()
    ranks = cumulative - masses / 2 - 0.5
    counts = np.bincount(labels, minlength=k)
    divisors = np.where(counts, counts, np.nan)
    spread = np.sqrt((masses * ranks**2).sum()) or 1
    effects = np.nan_to_num(np.bincount(labels, ranks[ties], k) / divisors / spread)
    grouped = values[labels.astype(np.min_scalar_type(k)).argsort(kind="stable")]
    middles = (counts.cumsum() - counts + [(counts - 1) // 2, counts // 2]).clip(0, len(ids) - 1)
    medians = np.where(counts, (grouped[middles] / 2).sum(axis=0), np.nan)
    is_flag = len(masses) == 2 and (values[0], values[-1]) == (0, 1)
    if is_flag or (np.nanmin(medians) == np.nanmax(medians) and abs(effects).max() >= NOTABLE / 2):
        means, mean = np.bincount(labels, values, k) / divisors, np.average(values, None, weights)
        yield Trait(name, None, "share" if is_flag else "mean", float(mean), means, effects)
    else:
        middle = values[ties.searchsorted(cumulative.searchsorted([0.5 - 1e-9, 0.5 + 1e-9]))]
        yield Trait(name, None, "median", float((middle / 2).sum()), medians, effects)


def _of_levels(
    name: str, column: Categories, labels: np.ndarray, weights: np.ndarray, k: int
) -> Iterator[Trait]:
    is_seen = (column.codes >= 0) & (labels >= 0)
    codes, labels, weights = column.codes[is_seen], labels[is_seen], weights[is_seen]
    if not len(codes) or 2 * len(labels_in_use(codes)) > max(len(codes), 6):  # names or identifiers
        return
    overall, counts = np.bincount(codes, weights) / weights.sum(), np.bincount(labels, minlength=k)
    for code in np.argsort(-overall, kind="stable")[:MAX_LEVELS]:
        if _LEAST_LEVEL_SHARE <= (share := float(overall[code])) < 1 - 1e-9:
            shares = np.bincount(labels, codes == code, k) / np.where(counts, counts, np.nan)
            effects = np.nan_to_num((shares - share) / np.sqrt(max(share * (1 - share), 0.05)))
            yield Trait(name, column.levels[code], "share", share, shares, effects)


def _aligned(rows: list[Any], text_column: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if j == text_column % len(row) else cell.rjust(width)
            for j, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
