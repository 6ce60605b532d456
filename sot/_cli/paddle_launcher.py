"""What `paddle.distributed.launch` must be told about machines and devices."""

from __future__ import annotations

import os
import socket

from sot._cli.devices import Devices
from sot._cli.errors import UsageError

#: The launcher takes its devices from the first of these that is set.
_VISIBLE = ("XPULINK_VISIBLE_DEVICES", "XPU_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_NO_DEVICE = "-1"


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
    """Spell this machine's name so that the launcher accepts it."""
    if "." in own:
        return own
    try:
        address = socket.gethostbyname(own)
    except OSError:
        address = "127.0.0.1"
    # The launcher refuses this one among several. Only this machine sees its replacement.
    return "127.0.1.1" if address == "127.0.0.1" else address


def machine_options(hosts: list[str], *, dry_run: bool) -> tuple[list[str], dict[str, str]]:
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


def device_options(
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
