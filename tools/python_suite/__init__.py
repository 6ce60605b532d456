"""CPython's own tests of the language, with each test method translated."""
