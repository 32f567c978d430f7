"""From every domain's segments to shared themes, graphs and figures with intervals."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypedDict

import numpy as np

from conv_attn.io.hashing import rank
from conv_attn.themes.clusters import check_enough, cluster, name_themes
from conv_attn.themes.graph import Graph
from conv_attn.themes.intervals import Estimate, Interval, effective_groups, share_interval
from conv_attn.themes.passages import Passage
from conv_attn.themes.segments import Segments

REPEATS = 20

Split = Sequence[tuple[Passage, Segments]]
"""One domain's sample, in order."""


class Theme(TypedDict):
    theme: int
    words: list[str]
    shares: dict[str, Interval]


class Figures(TypedDict):
    """By domain, or by baseline and domain. A domain has its counts, and an `Interval` under each metric's name."""

    domains: dict[str, dict[str, Any]]
    differences: dict[str, dict[str, dict[str, Interval]]]
    overlap: dict[str, dict[str, Interval]]


@dataclass(frozen=True)
class Analysis:
    domains: Mapping[str, Split]
    graphs: dict[str, list[Graph]]
    """A domain's graph under the reported clustering, and then under each repeat."""

    @classmethod
    def of(cls, domains: Mapping[str, Split], themes: int, seed: int, repeats: int = REPEATS) -> Analysis:
        """A repeat has new starting centres and a random weight for each group: Rubin's Bayesian bootstrap."""
        # By name, so that the order in which the domains were given changes nothing.
        blank = {name: _blank_graph(domains[name], themes) for name in sorted(domains)}
        embeddings = np.concatenate([found.embeddings for name in blank for _, found in domains[name]], dtype=float)
        check_enough(embeddings, themes)
        starts = np.cumsum([len(graph.words) for graph in blank.values()])[:-1]
        chance = np.random.default_rng(rank(seed, "theme weights"))
        graphs: dict[str, list[Graph]] = {name: [] for name in domains}
        for repeat in range(repeats + 1):
            weights = [graph.words * (_group_weights(graph, chance) if repeat else 1.0) for graph in blank.values()]
            # Every domain has the same say in the themes.
            weight = np.concatenate([part / part.sum() for part in weights])
            labels = cluster(embeddings, weight, themes, rank(seed, "theme repeat", repeat))
            for name, theme in zip(blank, np.split(labels, starts), strict=True):
                graphs[name].append(replace(blank[name], theme=theme))
        return cls(domains, graphs)

    def segments(self, name: str) -> Iterator[tuple[Passage, int, int, int]]:
        """Each segment's passage, its start and stop there, and its theme."""
        spans = ((passage, *span) for passage, found in self.domains[name] for span in pairwise(found.bounds))
        for (passage, start, stop), theme in zip(spans, self.graphs[name][0].theme.tolist(), strict=True):
            yield passage, start, stop, theme

    def figures(self, baselines: Sequence[str]) -> Figures:
        estimates = {name: _estimates(graphs) for name, graphs in self.graphs.items()}
        others = {baseline: [name for name in estimates if name != baseline] for baseline in baselines}
        return {
            "domains": {
                name: self._counts(name) | {metric: estimate.interval() for metric, estimate in own.items()}
                for name, own in estimates.items()
            },
            "differences": {
                baseline: {name: _differences(estimates[name], estimates[baseline]) for name in names}
                for baseline, names in others.items()
            },
            "overlap": {
                baseline: {name: self._overlap(name, baseline) for name in names} for baseline, names in others.items()
            },
        }

    def themes(self, private: Collection[str] = ()) -> list[Theme]:
        """Each theme's words, from the domains that are not private, and its share of each domain."""
        graphs = {name: graphs[0] for name, graphs in self.graphs.items()}
        shares = {
            name: [share_interval(share, graph.group_shares()) for share in graph.shares().tolist()]
            for name, graph in graphs.items()
        }
        segments = (
            (theme, passage.key, passage.text.split()[start:stop])
            for name in graphs
            if name not in private
            for passage, start, stop, theme in self.segments(name)
        )
        names = name_themes(segments, next(iter(graphs.values())).themes)
        return [
            {"theme": theme, "words": words, "shares": {name: shares[name][theme] for name in graphs}}
            for theme, words in enumerate(names)
        ]

    def _counts(self, name: str) -> dict[str, object]:
        graph = self.graphs[name][0]
        return {
            "documents": len(self.domains[name]),
            "groups": len(graph.group_shares()),
            "effective_groups": round(effective_groups(graph.group_shares()), 6),
            "words": int(graph.words.sum()),
            "segments": len(graph.words),
        }

    def _overlap(self, name: str, baseline: str) -> Interval:
        pairs = [own.overlap(other) for own, other in zip(self.graphs[name], self.graphs[baseline], strict=True)]
        own, other = (Estimate.of(side) for side in zip(*pairs, strict=True))
        return (own + other).interval()


def _blank_graph(split: Split, themes: int) -> Graph:
    """With every segment in theme 0."""
    numbers: dict[str | int, int] = {}
    groups = [
        numbers.setdefault(index if passage.group is None else passage.group, len(numbers))
        for index, (passage, _) in enumerate(split)
    ]
    words = [np.diff(found.bounds) for _, found in split]
    document = np.repeat(np.arange(len(split)), [len(part) for part in words])
    return Graph(themes, np.zeros_like(document), document, np.array(groups)[document], np.concatenate(words))


def _group_weights(graph: Graph, chance: np.random.Generator) -> Any:
    return chance.exponential(size=graph.group.max() + 1)[graph.group]


def _estimates(graphs: Sequence[Graph]) -> dict[str, Estimate]:
    tallies = [graph.tallies() for graph in graphs]
    return {metric: Estimate.of([one[metric] for one in tallies]) for metric in tallies[0]}


def _differences(own: dict[str, Estimate], baseline: dict[str, Estimate]) -> dict[str, Interval]:
    return {metric: (own[metric] - baseline[metric]).interval() for metric in own}
