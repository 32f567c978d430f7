"""units -> Ray Data: select pages and find their turns -> one part a batch -> one file"""

import signal
from collections import Counter
from contextlib import ExitStack

from conv_attn.io.storage import MANIFEST
from conv_attn.prevalence.export import Export
from pipelines.cluster import connect
from pipelines.placement import check_has_cpu, cluster_nodes
from pipelines.spread import spread
from pipelines.visibility import check_visible


def run_export(export: Export, *, verbose: bool) -> Counter[str]:
    with ExitStack() as stack:
        stack.callback(export.sweep)
        # Or `kill` and `ray job stop` would end the process where it stands.
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.enter_context(connect(verbose=verbose))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        nodes = cluster_nodes()
        check_has_cpu(nodes, "export", "read the run")
        check_visible([([export.folder.root], [export.run.path(MANIFEST)])], nodes)
        return export.write(spread)
