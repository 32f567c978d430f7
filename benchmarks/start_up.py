"""How long the command takes to show its help, and to refuse a setting.

python -m benchmarks.start_up
"""

import subprocess
import sys
from functools import partial

from benchmarks.pairing import median, print_table, take_turns, timed

COMMANDS = {
    "--help": 0,
    "attention --model gpt2 --domain web=sample:web --out run --samples 0": 2,
    "scan crawl --classifier classifier --out run --threshold 7": 2,
    "scan crawl --classifier classifier --out run --language xx": 2,
    "run demo --set attention.tokns=64": 2,
}
"""Each with its exit code."""


def run(command: str) -> None:
    ended = subprocess.run([sys.executable, "-m", "jobs", *command.split()], capture_output=True, text=True)
    if ended.returncode != COMMANDS[command]:
        raise SystemExit(f"`{command}` ended with {ended.returncode}: {ended.stderr}")


def main() -> None:
    results = take_turns({command: partial(timed, partial(run, command)) for command in COMMANDS}, 7)
    print_table(("Command", "Seconds"), [(f"`{name}`", f"{median(found):.2f}") for name, found in results.items()])


if __name__ == "__main__":
    main()
