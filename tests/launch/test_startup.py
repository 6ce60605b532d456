"""What the watching of imports leaves as it was."""


def test_a_warning_during_an_import_names_the_importer(folder):
    folder.write("watched.py", "import warnings; warnings.warn('old', stacklevel=2)")
    folder.write(
        "main.py",
        """
        from _sot_startup import watcher
        watcher.FRAMEWORKS += ("watched",)
        watcher.imports.watch(print)
        import watched
        """,
    )
    status, output, errors = folder.python("main.py")
    assert (status, output) == (0, "watched\n")
    assert "main.py:5: UserWarning: old" in errors
