"""Paired timing. A machine's speed drifts, so the sides take turns, and a ratio is taken within each round.

Peers import this in their own environments, so it needs only the standard library.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

Result = dict[str, Any]
"""Holds `seconds`, and whatever else a side reports."""
Side = Callable[[], Result]


def timed(work: Callable[[], Result | None]) -> Result:
    started = time.perf_counter()
    result = work()
    return {"seconds": time.perf_counter() - started} | (result or {})


def take_turns(sides: Mapping[str, Side], rounds: int) -> dict[str, list[Result]]:
    """The order reverses from one round to the next."""
    results: dict[str, list[Result]] = {name: [] for name in sides}
    for number in range(rounds):
        for name in list(sides)[:: (-1) ** number]:
            results[name].append(sides[name]())
            print(f"round {number + 1}, {name}: {results[name][-1]}", file=sys.stderr, flush=True)
    return results


def median(results: Sequence[Result], key: str = "seconds") -> float:
    return float(statistics.median(result[key] for result in results))


def ratio(first: Sequence[Result], second: Sequence[Result], digits: int = 2) -> str:
    """Of their times: the median over the rounds, and the range."""
    ratios = [one["seconds"] / other["seconds"] for one, other in zip(first, second, strict=True)]
    return f"{statistics.median(ratios):.{digits}f} ({min(ratios):.{digits}f}-{max(ratios):.{digits}f})"


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    print(lines[0], "|---" * len(header) + "|", *lines[1:], "", sep="\n", flush=True)


@contextmanager
def in_process(python: str, module: str, *arguments: object) -> Iterator[Side]:
    """A side that is a module which calls `serve`, with one thread. It has warmed up when this is entered."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    command = [python, "-m", module, *map(str, arguments)]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], env=environment, **pipes) as process:

        def answer() -> Result:
            assert process.stdout
            for line in process.stdout:
                if line.startswith("result "):
                    return dict(json.loads(line.removeprefix("result ")))
            raise SystemExit(f"{' '.join(command)} failed.")

        def run() -> Result:
            print(file=process.stdin)
            return answer()

        answer()
        yield run


def serve(work: Callable[[], Result | None]) -> None:
    """Works once for each line of input. On Linux, `megabytes` is the process's peak resident size meanwhile."""
    print("\nresult {}", flush=True)
    for _ in sys.stdin:
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
        result = timed(work) | {"megabytes": float("nan")}
        with suppress(OSError):
            result["megabytes"] = int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024e-6
        print(f"\nresult {json.dumps(result)}", flush=True)
