"""Writes `report/index.html`, one page with its images inside it, and each figure as a file of its own."""

import base64
import json
from collections.abc import Iterator
from functools import cache
from typing import Any

import jinja2
import pyarrow as pa

from conv_attn.report import attention_tables, crawl_tables, curves, prevalence_tables
from conv_attn.report.comparison_tables import comparison_tables
from conv_attn.report.heat_maps import heat_maps
from conv_attn.report.model_card import classifier_table
from conv_attn.report.plots import Plot, styles
from conv_attn.report.results import Results
from conv_attn.report.tables import Table
from conv_attn.report.themes import theme_tables
from conv_attn.report.trend import trend_plots, trend_table
from conv_attn.settings import MAIN_VARIANT
from conv_attn.store import attention, comparison, dumps
from conv_attn.store.run import RunFolder

PAGE, FIGURES = "report/index.html", "report/figures"


def write_report(run: RunFolder, results: Results) -> str:
    """Also writes those of the run's other models, variants and dumps. Returns the page's path."""
    sections: dict[str, list[Table | Plot]] = {}
    if results.summary:
        sections["attention"] = list(_attention(run, results.summary))
    if results.comparison:
        sections["comparison"] = list(_comparison(run, results.comparison))
        for child in comparison.children(run, results.comparison["runs"]):
            write_report(child, Results.read(child))
    if results.themes:
        sections["themes"] = list(theme_tables(results.themes))
    if results.trend:
        sections["trend"] = [trend_table(results.trend), *trend_plots(results.trend)]
        run.write_json(dumps.TREND, results.trend)
        for member in dumps.members(run, results.stages[dumps.STAGE]).values():
            if member and member != run:
                write_report(member, Results.read(member))
    if results.prevalence and results.ledger:
        sections["crawl"] = [
            *prevalence_tables.headline(results.prevalence, results.ledger),
            *crawl_tables.breakdown(results.prevalence),
            crawl_tables.ledger_table(results.ledger),
            classifier_table(results.stages["scan"]["classifier"]),
        ]
    _write_figures(run, [item for items in sections.values() for item in items if isinstance(item, Plot)])
    content = {
        "cautions": results.cautions,
        "stages": results.stages,
        "examples": run.read_json(attention.EXAMPLES) if results.summary else [],
        "records": {name: json.dumps(stage, indent=2, ensure_ascii=False) for name, stage in results.stages.items()},
    }
    run.write(PAGE, _render("page", **content, **sections))
    return run.path(PAGE)


def headline_tables(results: Results) -> Iterator[Table]:
    """For the terminal."""
    if results.prevalence and results.ledger and not results.trend:
        yield from prevalence_tables.headline(results.prevalence, results.ledger)
    if results.trend:
        yield trend_table(results.trend)
    if results.summary:
        yield from attention_tables.headline(results.summary)
    if results.comparison:
        yield from comparison_tables(results.comparison)
    if results.themes:
        yield theme_tables(results.themes)[0]


def explanation_page(model: str, example: dict[str, Any], cautions: list[str]) -> bytes:
    return _render("explain", model=model, example=example, cautions=cautions)


def _attention(run: RunFolder, summary: dict[str, Any]) -> Iterator[Table | Plot]:
    def read(name: str) -> pa.Table:
        return run.read_table(attention.table_name(name))

    looks = styles(summary["domains"])
    yield from attention_tables.headline(summary)
    by_source = (read(name).to_pylist() for name in ("by_source", "by_source_differences"))
    yield from attention_tables.corpora_tables(summary, *by_source)
    yield attention_tables.sampling_table(summary)
    yield from heat_maps(read("heads"), read("differences"))
    if len(looks) > 1:
        yield attention_tables.ranked_table(read("ranked_heads").to_pylist())
    for axis in ("layer", "head"):
        yield from curves.profiles(axis, read(f"by_{axis}"), read(f"by_{axis}_differences"), looks)
    yield attention_tables.overall_table(summary)
    yield curves.positions(read("by_position"), looks)

    points, separation = read("embeddings"), attention_tables.separation_table(read("separation").to_pylist())
    yield separation
    if not points["x"].null_count:
        titles = (
            f"{block}\nsilhouette {first.split()[0]}, probe {second.split()[0]}"
            for block, first, second in separation.rows
        )
        yield curves.embeddings(points, dict(zip(curves.distinct(points, "block"), titles, strict=True)), looks)


def _comparison(run: RunFolder, summary: dict[str, Any]) -> Iterator[Table | Plot]:
    yield from comparison_tables(summary)
    if len({one["model"] for one in summary["runs"]}) > 1:
        tables = (run.read_table(comparison.table_name(name)) for name in ("by_layer_differences", "by_layer"))
        yield from curves.models_by_depth(*(curves.where(table, variant=MAIN_VARIANT) for table in tables))


def _write_figures(run: RunFolder, plots: list[Plot]) -> None:
    """A figure of an earlier baseline or sample must not lie among the current ones."""
    images = {f"{plot.name}.{kind}": image for plot in plots for kind, image in plot.images.items()}
    for name, image in images.items():
        run.write(f"{FIGURES}/{name}", image)
    for name in run.names(FIGURES):
        if name not in images and name.endswith((".png", ".pdf")):
            run.delete(f"{FIGURES}/{name}")


@cache
def _environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("conv_attn.report", "")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda image: base64.b64encode(image).decode()
    return environment


def _render(page: str, **content: Any) -> bytes:
    return _environment().get_template(f"{page}.html.jinja").render(content).encode(errors="backslashreplace")
