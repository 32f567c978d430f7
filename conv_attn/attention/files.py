"""The attention stage's results: the tables, summary and examples that are derived from its units."""

from collections.abc import Iterable

import pyarrow as pa

from conv_attn.attention.layout import Columns
from conv_attn.attention.settings import AttentionSettings
from conv_attn.attention.sums import HEAD_METRICS
from conv_attn.runs.run import RunFolder, Stage

ATTENTION = Stage("attention", AttentionSettings, "attention/units", unit_documents=8)
SUMMARY = "attention/summary.json"
EXAMPLES = "attention/examples.json"
TYPES = {
    **dict.fromkeys(
        ("model", "variant", "domain", "baseline", "source", "group", "id", "metric", "block"), pa.string()
    ),
    **dict.fromkeys(("layer", "head", "position", "rank"), pa.int32()),
    **dict.fromkeys(("documents", "groups", "tokens", "offset"), pa.int64()),
    **dict.fromkeys(HEAD_METRICS, pa.list_(pa.float64())),
}
"""Every other column is a float64."""


def table_name(name: str) -> str:
    return f"attention/{name}.parquet"


def table_names(run: RunFolder) -> list[str]:
    return [name.removesuffix(".parquet") for name in run.names("attention", ".parquet")]


def write_tables(run: RunFolder, tables: dict[str, Columns], documents: Iterable[Columns]) -> None:
    for name, columns in tables.items():
        run.write_table(table_name(name), typed_table(columns))
    run.write_parts(table_name("documents"), map(typed_table, documents))


def typed_table(columns: Columns) -> pa.Table:
    return pa.table({name: pa.array(values, TYPES.get(name, pa.float64())) for name, values in columns.items()})
