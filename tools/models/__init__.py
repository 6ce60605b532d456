"""Unmodified model architectures, built small, checked against eager execution."""
