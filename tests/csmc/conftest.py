import pytest

from ppl.kernels.conditional import ConditionalSmc


@pytest.fixture
def only_lattices():
    """Fail if a sweep falls back to the table."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ConditionalSmc, "_move_on_table", lambda *_: pytest.fail("used the table"))
        yield
