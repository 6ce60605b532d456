"""Renders trials as a table."""

import statistics

from tools.isolation import Crash
from tools.models.trial import Trial

HEADER = (
    f"{'model':<38}{'matches':>8}{'fallbacks':>10}{'breaks':>7}{'on data':>8}"
    f"{'ops':>6}{'native':>7}{'eager ms':>10}{'first ms':>10}{'ratio':>7}{'second ms':>11}"
)


def format_row(name: str, trial: Trial | Crash) -> str:
    if isinstance(trial, Crash):
        last_words = trial.log.strip().rpartition("\n")[2][:160]
        return f"{name:<38} FAILED, {trial.reason}\n    {last_words}"
    row = (
        f"{name:<38}{'NO' if trial.mismatch else 'yes':>8}{trial.fallbacks:>10}"
        f"{trial.graph_breaks:>7}{trial.data_breaks:>8}{trial.ops:>6}{trial.native_ops:>7}"
        f"{trial.eager_times[0] * 1e3:>10.1f}{trial.times[0] * 1e3:>10.1f}"
        f"{trial.first_call_ratio:>7.2f}{trial.times[1] * 1e3:>11.1f}"
    )
    return f"{row}\n    {trial.mismatch}" if trial.mismatch else row


def format_summary(trials: list[Trial], total: int) -> str:
    """Models that crashed have no trial, and count against every share."""

    def share(count: int) -> str:
        return f"{count} of {total} ({count / total:.0%})"

    whole = [trial for trial in trials if not trial.fallbacks]
    lines = [
        f"match eager              {share(sum(not trial.mismatch for trial in trials))}",
        f"no fallback              {share(len(whole))}",
        f"and no graph break       {share(sum(not trial.graph_breaks for trial in whole))}",
        f"or only on tensor data   {share(sum(t.graph_breaks == t.data_breaks for t in whole))}",
    ]
    if trials:
        mean = statistics.mean(trial.first_call_ratio for trial in trials)
        lines.append(f"first call over eager's  {mean:.2f}x (arithmetic mean)")
    return "\n".join(lines)
