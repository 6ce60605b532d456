"""Hands a run of several ranks over to the framework's own launcher."""

from __future__ import annotations

import os
import socket
import sys
from pathlib import Path

from sot._cli import paddle_launcher
from sot._cli.devices import Devices

_LOOPBACK = "127.0.0.1"
#: torchrun's default. The machines of one run must agree on a port without talking.
_PORT = "29500"


def for_this_rank(file: str) -> str:
    """Turn `run.log` into `run.rank1.log` in a process that a distributed launcher started."""
    for rank, size in (("RANK", "WORLD_SIZE"), ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM")):
        if os.environ.get(rank, "").isdigit() and size in os.environ:
            path = Path(file)
            return str(path.with_name(f"{path.stem}.rank{os.environ[rank]}{path.suffix}"))
    return file


def _free_port() -> str:
    with socket.socket() as probe:
        probe.bind((_LOOPBACK, 0))
        return str(probe.getsockname()[1])


def _torch(ranks: int, hosts: list[str]) -> list[str]:
    command = ["torch.distributed.run", f"--nproc-per-node={ranks}", f"--nnodes={len(hosts)}"]
    port = os.environ.get("MASTER_PORT")
    if len(hosts) == 1:
        command += [f"--master-addr={hosts[0]}", f"--master-port={port or _free_port()}"]
    else:
        # This rendezvous numbers the machines itself, so all of them run the same command.
        command += ["--rdzv-backend=c10d", f"--rdzv-endpoint={hosts[0]}:{port or _PORT}"]
    return [*command, "--no-python"]


def launcher(
    framework: str,
    ranks: int,
    hosts: list[str] | None,
    devices: Devices | None,
    *,
    dry_run: bool,
) -> tuple[list[str], dict[str, str]]:
    """Return the command that goes before one rank's, and the variables that it needs."""
    hosts = hosts or [_LOOPBACK]
    variables: dict[str, str] = {}
    # Without the dashes, both take the script's arguments for abbreviations of their own.
    if framework == "torch":
        command = [*_torch(ranks, hosts), "--"]
    else:
        machines, variables = paddle_launcher.machine_options(hosts, dry_run=dry_run)
        selection, needed, before_rank = paddle_launcher.device_options(ranks, devices)
        command = ["paddle.distributed.launch", f"--nproc_per_node={ranks}", *selection]
        command += [*machines, "--", *before_rank]
        variables |= needed
    if hosts == [_LOOPBACK] and "GLOO_SOCKET_IFNAME" not in os.environ:
        variables["GLOO_SOCKET_IFNAME"] = "lo"
    return [sys.executable, "-m", *command], variables
