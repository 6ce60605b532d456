"""The check that a wheel's symbols fit its tag."""

from tools.package.contents import unavailable

LISTING = """\
                 U PyLong_FromLong
                 U _PyEval_EvalFrameDefault
                 U memcpy@GLIBC_2.14
                 U fcntl64@GLIBC_2.28
                 U exp@GLIBC_2.2.5
                 w __gmon_start__
                 U pow@GLIBC_2.29
                 w __cxa_finalize@GLIBC_2.34
                 U _Unwind_Resume@GCC_3.0
                 U arc4random
"""


def test_newer_foreign_and_unversioned_symbols_are_found():
    assert unavailable(LISTING, (2, 28)) == [
        "pow@GLIBC_2.29",
        "__cxa_finalize@GLIBC_2.34",
        "_Unwind_Resume@GCC_3.0",
        "arc4random",
    ]
