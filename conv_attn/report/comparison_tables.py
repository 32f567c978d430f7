"""Several models' and variants' whole-model results, side by side."""

from collections.abc import Iterator, Sequence

from conv_attn.attention.settings import MAIN_VARIANT
from conv_attn.report.attention_tables import EFFECT_NOTE, difference_text, headline_metrics, size_text, units_note
from conv_attn.report.tables import Row, Table, interval


def comparison_tables(summary: Row) -> Iterator[Table]:
    runs = summary["runs"]
    keys = [key for key in ("model", "variant") if len({run[key] for run in runs}) > 1] or ["model"]
    header = ["Domain", *map(str.capitalize, keys)]
    measured = [headline_metrics(run) for run in runs]
    metrics = {metric: heading for own in measured for metric, heading in own.items()}

    rows = [
        [*labels, size_text(one), *(interval(one[metric]) if metric in one else "" for metric in metrics)]
        for labels, one in _by_domain(runs, [run["domains"] for run in runs], keys)
    ]
    notes = [units_note(runs), *_notes(runs, keys)]
    yield Table("Side by side", [*header, "Windows", *metrics.values()], rows, notes, len(header))

    for baseline in dict.fromkeys(baseline for run in runs for baseline in run["differences"]):
        compared = _by_domain(runs, [run["differences"].get(baseline, {}) for run in runs], keys)
        if rows := [
            [*labels, *(difference_text(one[m]) if m in one else "" for m in metrics)] for labels, one in compared
        ]:
            title = f"Side by side, each domain minus {baseline}"
            yield Table(title, [*header, *metrics.values()], rows, [EFFECT_NOTE], len(header))

    effects: dict[tuple[str, ...], dict[str, Row]] = {}
    for row in summary["effects"]:
        effects.setdefault(tuple(row[key] for key in ("domain", *keys)), {})[row["metric"]] = row
    if rows := [
        [*labels, *(interval(one[m], "+") if m in one else "" for m in metrics)] for labels, one in effects.items()
    ]:
        note = "Documents that both runs have are paired, so this is sharper than comparing two rows above. "
        note += "Both samples are cut to the smaller's size."
        yield Table(f"Each variant minus {MAIN_VARIANT}", [*header, *metrics.values()], rows, [note], len(header))


def _by_domain(runs: Sequence[Row], parts: Sequence[Row], keys: Sequence[str]) -> Iterator[tuple[list[str], Row]]:
    """Each domain's entries in the runs' parts, with their labels. A variant's is left out if it repeats main's."""
    for name in dict.fromkeys(name for part in parts for name in part):
        main: Row = {}
        for run, part in zip(runs, parts, strict=True):
            if run["variant"] == MAIN_VARIANT:
                main = part
            if name in part and (part is main or part[name] != main.get(name)):
                yield [name, *(run[key] for key in keys)], part[name]


def _notes(runs: Sequence[Row], keys: Sequence[str]) -> Iterator[str]:
    if "variant" in keys:
        yield f"A variant has no row where its result is the very same as {MAIN_VARIANT}'s."
    if len({one["asked"] for run in runs for one in run["sampling"].values()}) > 1:
        advice = f" So read a control's effect from 'Each variant minus {MAIN_VARIANT}'." if "variant" in keys else ""
        yield f"The samples differ in size, and a larger one has less of the sources that run out.{advice}"
    if "model" in keys:
        yield "Where tokenizers differ, the windows hold different text and the losses do not compare."
    concerned: dict[str, list[str]] = {}
    for run in runs:
        label = ", ".join(run[key] for key in keys)
        for caution in run["cautions"]:
            concerned.setdefault(caution, []).append(label)
        main = next(one for one in runs if one["model"] == run["model"])
        if run is not main and all(run[part] == main[part] for part in ("domains", "differences")):
            yield f"{label} changed no window of these texts, so it tests nothing."
    for caution, labels in concerned.items():
        yield caution if len(labels) == len(runs) else f"{caution} ({'; '.join(labels)})"
