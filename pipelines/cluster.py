"""The one place that starts Ray or connects to it. A laptop is a cluster of one node."""

import logging
import os
import secrets
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

from conv_attn.errors import LostWorkError, UserError, first_line
from conv_attn.io import s3
from conv_attn.io.disk import local_path
from conv_attn.wording import plural
from pipelines import allotment

log = logging.getLogger(__name__)

NODE_ID = "ray.io/node-id"
"""The label by which work is sent to a node, or kept from it."""
LOCAL_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_DATA_USAGE_DISABLED": "1",
    # Whatever its name says, this binds Ray to the loopback address on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
"""Ray reads these when it is imported."""
OWN_BYTES = 600e6
"""About what Ray's own processes and this command's later growth take."""
OBJECT_STORE_SHARE, OBJECT_STORE_BYTES = 0.3, (100e6, 2e9)
"""Under a limit on memory: Ray's own share, within its minimum and a size that holds the shards in flight."""


def make_ray_home(folder: Path) -> None:
    """A starting head node probes the cloud metadata addresses unless its HOME holds this file."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")


def check_outlives_job(out: str) -> None:
    """Ray Jobs runs the command in a copy of the working folder, which it later deletes."""
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ or s3.is_url(out):
        return
    if not Path(os.path.expanduser(out)).is_absolute() or "working_dir_files" in local_path(out).parts:
        raise UserError(
            f"Under `ray job submit`, '{out}' would be written to a temporary folder and lost. "
            "Give an s3:// URL, or an absolute path on a file system that all nodes share."
        )


def started_here() -> bool:
    return os.environ.get("RAY_ADDRESS", "") in ("", "local")


@contextmanager
def connect(*, verbose: bool = False) -> Iterator[None]:
    """Joins the cluster at RAY_ADDRESS, or starts a local one. A worker's error comes out as one message."""
    if started_here():
        os.environ.update(LOCAL_ONLY)
        if not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
            os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            options = {"log_to_driver": verbose, "logging_level": logging.INFO if verbose else logging.ERROR}
            # Workers put the folder that is current during `ray.init` first on their import path. It must be the one
            # that holds our packages, and not the user's, where a pipelines.py would shadow ours.
            with chdir(Path(__file__).parents[1]):
                session = _start_local(options, stack) if started_here() else _join(os.environ["RAY_ADDRESS"], options)
            if not verbose:
                stack.enter_context(_chatter_to(Path(session["session_dir"], "logs", "conv-attn-driver.log")))
            stack.callback(ray.shutdown)
        try:
            yield
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or error
            if isinstance(cause, UserError | LostWorkError):
                raise cause from None
            if verbose:
                raise
            raise LostWorkError(
                f"A worker failed ({type(cause).__name__}: {first_line(cause)}). Committed work is kept: run the "
                "command again to resume, with --verbose for the details."
            ) from error


def _start_local(options: dict[str, Any], stack: ExitStack) -> Any:
    import ray

    options = options | _within_allotment()
    real_home, scratch_home = str(Path.home()), stack.enter_context(tempfile.TemporaryDirectory(prefix="conv-attn-"))
    make_ray_home(Path(scratch_home))
    os.environ["HOME"] = scratch_home
    try:
        return ray.init("local", include_dashboard=False, runtime_env={"env_vars": {"HOME": real_home}}, **options)
    finally:
        os.environ["HOME"] = real_home


def _within_allotment() -> dict[str, int]:
    """Ray's options for a process that may use only part of its machine."""
    options, limits = {}, []
    if cores := allotment.cores():
        options["num_cpus"] = cores
        limits.append(plural(cores, "core"))
    if memory := allotment.memory():
        spare, (least, most) = memory - allotment.in_use() - OWN_BYTES, OBJECT_STORE_BYTES
        if spare * OBJECT_STORE_SHARE < least:
            raise UserError(
                f"This job may use {memory / 1e9:.1f} GB of memory, which leaves Ray's workers none. "
                "Raise the limit of its cgroup or container, or Slurm's --mem, to 4 GB or more."
            )
        store = int(min(spare * OBJECT_STORE_SHARE, most))
        options |= {"object_store_memory": store, "_memory": int(spare - store)}
        limits.append(f"{memory / 1e9:.1f} GB")
    log.info("Starting Ray on this machine%s.", f", within the job's {' and '.join(limits)}" if limits else "")
    return options


def _join(address: str, options: dict[str, Any]) -> Any:
    import ray

    if "://" in address:
        raise UserError(
            f"RAY_ADDRESS={address} is a dashboard or client address. Send the command there with `ray job submit`, "
            "or unset RAY_ADDRESS to run on this machine."
        )
    log.info("Joining the Ray cluster at %s.", address)
    try:
        return ray.init(address, **options)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(
            f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {first_line(error)}. "
            "Unset RAY_ADDRESS to run on this machine."
        ) from error


@contextmanager
def _chatter_to(path: Path) -> Iterator[None]:
    """Keeps Ray off the terminal. Its C++ core writes straight to descriptor 2, so `sys.stderr` moves to another."""
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    for handler in logging.getLogger("ray.data").handlers:
        if handler.name == "console":
            handler.setLevel(logging.CRITICAL)

    with path.open("ab") as chatter, os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace") as terminal:
        os.dup2(chatter.fileno(), 2)
        try:
            with redirect_stderr(terminal):
                yield
        finally:
            os.dup2(terminal.fileno(), 2)


def capacity() -> Counter[str]:
    """The `nodes`, `cores` and `gpus` that are up, whoever uses them."""
    import ray

    up = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return Counter(nodes=len(up), cores=sum(one.get("CPU", 0) for one in up), gpus=sum(one.get("GPU", 0) for one in up))


def node_id() -> str:
    import ray

    return str(ray.get_runtime_context().get_node_id())
