import pytest

from ppl.lang.effects import unused

pytest.register_assert_rewrite("tests.lang.agreement")


@pytest.fixture(autouse=True)
def no_effect_left_over():
    """Some tests drive generators and tables by hand, outside the guards that `infer` sets up."""
    unused.take()
