"""Checks that a training step settles."""

import sot

WARM_UP = 8


class Watched:
    """A translated function that must not be recorded again after its first calls."""

    def __init__(self, function):
        self.translated = sot.symbolic_translate(function)
        self.calls, self.warm = 0, None

    def __call__(self, *args):
        self.calls += 1
        if self.calls == WARM_UP:
            self.warm = sot.stats(self.translated)
        return self.translated(*args)

    def assert_settled(self, native_share=0.0):
        stats = sot.stats(self.translated)
        report = "\n".join(map(str, [self.warm, stats, *sot.explain(self.translated).events]))
        assert (stats.translations, stats.fallbacks) == (self.warm.translations, 0), report
        assert stats.cache_hits > self.calls - WARM_UP
        assert stats.native_ops >= native_share * stats.ops
