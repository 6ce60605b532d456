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


def test_numpy_s_generators_are_loaded_only_for_a_program_that_may_draw(folder):
    folder.write(
        "main.py",
        """
        import sys, numpy as np, sot
        def wave(x):
            return np.sin(x * 2) + x
        def noisy(x):
            return wave(x) + rng.standard_normal(9)
        sot.enable()
        for _ in range(30):
            wave(np.ones(9))
        print(len(sot._switch._translated), "numpy.random" in sys.modules)
        rng = np.random.default_rng(0)
        for _ in range(30):
            noisy(np.ones(9))
        print([sot.stats(f).graph_breaks for f in sot._switch._translated])
        """,
    )
    assert folder.python("main.py") == (0, "1 False\n[0, 0]\n", "")


def test_a_decorated_function_may_be_the_first_to_draw(folder):
    source = "f = sot.symbolic_translate(lambda: np.random.rand(3) * 2, strict=True)"
    assert folder.python("-c", f"import numpy as np, sot\n{source}\nf()") == (0, "", "")
