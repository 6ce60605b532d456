"""A regular package, so that no installed `tests` can shadow `tests.support`."""
