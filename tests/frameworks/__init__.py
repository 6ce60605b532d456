import pytest

pytest.register_assert_rewrite("tests.frameworks.spec_checks")
