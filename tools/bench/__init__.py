"""The speed benchmark: sot and its peers against eager execution."""
