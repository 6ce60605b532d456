"""Which installed tests run. A package stands for all the test modules beneath it."""

import importlib.util
from pathlib import Path

TRANSFORMERS = "tools.libraries.transformers_calls"

#: For CI. The solvers, integrators and discriminant analysis call f2py routines.
SHORT = (
    "numpy.lib.tests.test_histograms",
    "numpy.polynomial.tests.test_chebyshev",
    "pandas.tests.window.test_ewm",
    "scipy.integrate.tests.test_integrate",
    "scipy.linalg.tests.test_procrustes",
    "scipy.optimize.tests.test_lsq_linear",
    "scipy.signal.tests.test_windows",
    "scipy.stats.tests.test_kdeoth",
    "sklearn.gaussian_process.tests.test_kernels",
    "sklearn.tests.test_discriminant_analysis",
    "sklearn.tests.test_naive_bayes",
)

#: Leaves out what needs a compiler or a network, and what takes hours.
_WIDE = {
    "numpy": "fft lib linalg ma matrixlib polynomial random",
    "numpy._core.tests": (
        "test_einsum test_errstate test_function_base test_indexing test_numeric test_scalarmath "
        "test_shape_base test_ufunc test_umath"
    ),
    "scipy": (
        "cluster differentiate fft integrate interpolate linalg ndimage optimize signal "
        "sparse.csgraph sparse.linalg spatial special"
    ),
    "scipy.stats.tests": (
        "test_continuous_basic test_discrete_basic test_entropy test_hypotests test_kdeoth "
        "test_morestats test_mstats_basic test_multivariate test_qmc test_resampling test_stats"
    ),
    "sklearn": (
        "cluster covariance cross_decomposition decomposition ensemble feature_selection "
        "gaussian_process impute linear_model manifold metrics mixture model_selection "
        "neural_network preprocessing svm tree"
    ),
    "sklearn.tests": (
        "test_calibration test_discriminant_analysis test_isotonic test_kernel_approximation "
        "test_kernel_ridge test_multiclass test_naive_bayes test_pipeline"
    ),
    "pandas.tests": (
        "apply arithmetic computation groupby reductions resample reshape series.methods "
        "test_algos test_nanops window"
    ),
}
WIDE = (
    *(f"{package}.{name}" for package, names in _WIDE.items() for name in names.split()),
    TRANSFORMERS,
)


def find_modules(name: str) -> dict[str, Path]:
    """Give the file of a module, or of each test module in a package, without importing any."""
    top, *rest = name.split(".")
    spec = importlib.util.find_spec(top) if top.isidentifier() else None
    if spec is None or spec.origin is None:
        raise LookupError(f"{top!r} is not installed")
    origin = Path(spec.origin)
    base = origin.parents[1] if spec.submodule_search_locations else origin.parent
    path = base.joinpath(top, *rest)
    files = sorted(path.rglob("test_*.py")) if path.is_dir() else [path.with_suffix(".py")]
    if not files or not files[0].is_file():
        raise LookupError(f"{name} is neither a module nor a package with tests")
    return {".".join(file.relative_to(base).with_suffix("").parts): file for file in files}
