"""Runs the tests of other libraries with and without the global switch."""
