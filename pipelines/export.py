"""units -> Ray Data: select pages and find their turns -> one part a batch -> one file"""

from collections import Counter

from conv_attn.errors import UserError
from conv_attn.io.storage import MANIFEST
from conv_attn.prevalence.export import Export
from pipelines.cluster import connect
from pipelines.placement import cluster_nodes
from pipelines.spread import spread
from pipelines.visibility import check_visible


def run_export(export: Export, *, verbose: bool) -> Counter[str]:
    with connect(verbose=verbose):
        nodes = cluster_nodes()
        if not any(node.cpus for node in nodes):
            raise UserError("export needs a CPU to read the run, and the cluster offers none. Add a worker node.")
        check_visible([([export.folder.root], [export.run.path(MANIFEST)])], nodes)
        return export.write(spread)
