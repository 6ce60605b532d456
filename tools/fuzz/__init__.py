"""Generated programs, run eagerly and translated."""
