"""Runs conv-attn as a user would."""

import subprocess
import sys


def conv_attn(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "jobs", *map(str, arguments)], check=True, stdout=sys.stderr)
