"""Builds the three kinds of package, and tries each as a user would."""
