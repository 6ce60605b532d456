"""What the watching of imports leaves as it was."""


def test_a_warning_during_an_import_names_the_importer(folder):
    folder.write("watched.py", "import warnings; warnings.warn('old', stacklevel=2)")
    folder.write(
        "main.py",
        """
        import _sot_startup
        _sot_startup.FRAMEWORKS += ("watched",)
        _sot_startup.imports.watch(print)
        import watched
        """,
    )
    status, output, errors = folder.python("main.py")
    assert (status, output) == (0, "watched\n")
    assert "main.py:5: UserWarning: old" in errors
