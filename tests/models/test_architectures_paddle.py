"""The Paddle architectures of `tools/dev models`."""

import pytest

from tools.models.architectures import ARCHITECTURES
from tools.models.trial import run_trial


@pytest.mark.parametrize("name", [one.name for one in ARCHITECTURES if one.framework == "paddle"])
def test_matches_eager_with_no_fallback(name):
    trial = run_trial(name)
    assert not trial.mismatch
    assert trial.fallbacks == 0, trial.explanation
    assert trial.graphs > 0, trial.explanation
