"""Writes `report/index.html`, one page with its images inside it, and each figure as a file of its own."""

import base64
import json
from importlib.resources import files
from typing import Any

import jinja2

from conv_attn.report import tables
from conv_attn.report.figures import heat_maps
from conv_attn.report.results import Results
from conv_attn.store.attention import DIFFERENCES, HEADS
from conv_attn.store.run import RunFolder

PAGE = "report/index.html"


def write_report(run: RunFolder, results: Results) -> str:
    """Returns the page's path."""
    content: dict[str, Any] = {"cautions": results.cautions}
    if results.summary:
        figures = list(heat_maps(run.read_table(HEADS), run.read_table(DIFFERENCES)))
        for figure in figures:
            for kind, image in figure.images.items():
                run.write(f"report/figures/{figure.name}.{kind}", image)
        content["attention"] = {
            "settings": results.stages["attention"]["settings"],
            "tables": list(tables.attention_tables(results.summary)),
            "figures": figures,
            "sampling": tables.sampling_table(results.summary),
        }
    if results.counted and results.ledger:
        content["crawl_tables"] = [
            tables.prevalence_table(results.counted, results.ledger),
            tables.ledger_table(results.ledger),
            tables.classifier_table(results.stages["scan"]["classifier"]),
        ]
    content["records"] = {
        name: json.dumps(stage, indent=2, ensure_ascii=False) for name, stage in results.stages.items()
    }

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda image: base64.b64encode(image).decode()
    template = environment.from_string((files("conv_attn.report") / "page.html.jinja").read_text(encoding="utf-8"))
    run.write(PAGE, template.render(content).encode(errors="backslashreplace"))
    return run.path(PAGE)
