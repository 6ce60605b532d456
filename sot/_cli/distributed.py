"""Hands a run of several ranks over to the framework's own launcher."""

import argparse
import importlib.util
import os
import socket
import sys
from pathlib import Path

from sot._cli import program
from sot._cli.parser import Devices, UsageError

_LOOPBACK = "127.0.0.1"
#: torchrun's default. The machines of one run must agree on a port without talking.
_PORT = "29500"
#: Paddle's launcher takes its devices from the first of these that is set.
_VISIBLE = ("XPULINK_VISIBLE_DEVICES", "XPU_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_NO_DEVICE = "-1"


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


def _is_local(host: str) -> bool:
    try:
        with socket.socket() as probe:
            probe.bind((host, 0))
    except (OSError, TypeError):
        return False
    return True


def _own_entry(hosts: list[str]) -> str | None:
    name = socket.gethostname().lower()
    for known in (os.environ.get("POD_IP"), name, name.partition(".")[0]):
        for host in hosts:
            if host.lower() == known:
                return host
    return next(filter(_is_local, hosts), None)


def _with_dots(own: str) -> str:
    """Spell this machine's name so that Paddle's launcher accepts it."""
    if "." in own:
        return own
    try:
        address = socket.gethostbyname(own)
    except OSError:
        address = "127.0.0.1"
    # The launcher refuses this one among several. Only this machine sees its replacement.
    return "127.0.1.1" if address == "127.0.0.1" else address


def _paddle_machines(hosts: list[str], *, dry_run: bool) -> tuple[list[str], dict[str, str]]:
    """Return the launcher's options and variables that give this machine its place.

    The launcher looks for the text of its own address among the hosts, and takes the first place
    if it is not there.
    """
    if len(hosts) == 1:
        return [f"--host={hosts[0]}"], {}
    own = _own_entry(hosts)
    if own is None and dry_run:
        return [f"--ips={','.join(hosts)}"], {}
    if own is None:
        raise UsageError(
            f"this machine is none of --ips {','.join(hosts)}; if it is, set POD_IP to its entry"
        )
    address = _with_dots(own)
    listed = ",".join(address if host == own else host for host in hosts)
    # This variable overrides the option.
    variables = {"POD_IP": address} if "POD_IP" in os.environ else {}
    return [f"--ips={listed}", f"--host={address}"], variables


def _paddle_devices(
    ranks: int, devices: Devices | None
) -> tuple[list[str], dict[str, str], list[str]]:
    """Return the launcher's options, its variables, and what goes before each rank's command."""
    if devices and devices.ids:
        if ranks > len(devices.ids):
            raise UsageError(f"Paddle needs a device for each of the {ranks} ranks")
        return [f"--devices={','.join(map(str, devices.ids))}"], {}, []
    environment = os.environ | (devices.variables() if devices else {})
    name = next((name for name in _VISIBLE if name in environment), None)
    on_cpu = devices is not None and devices.kind == "cpu"
    if name is None or not (on_cpu or environment[name] in ("", _NO_DEVICE)):
        return [], {}, []
    # The launcher takes an empty list for one accelerator, and needs one for each rank. So it gets
    # that many that do not exist, and the ranks get the real list and no selection.
    variables = {name: ",".join([_NO_DEVICE] * ranks), "PADDLE_DISTRI_BACKEND": "gloo"}
    unselect = ["-u", "FLAGS_selected_gpus", "-u", "FLAGS_selected_xpus"]
    return [], variables, ["env", *unselect, f"{name}={environment[name]}"]


def launcher(options: argparse.Namespace, variables: dict[str, str]) -> list[str]:
    """Return the command that goes before one rank's, and add the variables that it needs."""
    framework = options.framework or program.framework_of(options.program)
    if not options.dry_run and not importlib.util.find_spec(framework):
        raise UsageError(f"a distributed run of this program needs {framework}, which is missing")
    ranks = options.nproc or (len(options.device.ids) if options.device else 0) or 1
    hosts = options.ips or [_LOOPBACK]
    # Without the dashes, both take the script's arguments for abbreviations of their own.
    if framework == "torch":
        command = [*_torch(ranks, hosts), "--"]
    else:
        machines, placing = _paddle_machines(hosts, dry_run=options.dry_run)
        selection, selecting, before_rank = _paddle_devices(ranks, options.device)
        command = ["paddle.distributed.launch", f"--nproc_per_node={ranks}", *selection]
        command += [*machines, "--", *before_rank]
        variables |= placing | selecting
    if hosts == [_LOOPBACK] and "GLOO_SOCKET_IFNAME" not in os.environ:
        variables["GLOO_SOCKET_IFNAME"] = "lo"
    return [sys.executable, "-m", *command]
