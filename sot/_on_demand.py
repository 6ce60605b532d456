"""Loads the reports and the exporter when an option first asks for them."""

from sot import _config


def _update_reports(_: object) -> None:
    from sot._reports import switches

    switches.update()


def _export_programs(folder: str) -> None:
    from sot._program.script import export_to

    export_to(folder)


_config.subscribe(_update_reports, "collect_info", "serialize_info", "step_profiler", "report")
_config.subscribe(_export_programs, "export")
