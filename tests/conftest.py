import warnings

import pytest

from ppl.lang.effects import unused

pytest.register_assert_rewrite("tests.lang.agreement")


@pytest.fixture(scope="session", autouse=True)
def own_model_cache(tmp_path_factory):
    """Thousands of throwaway models would push the user's own out of the real cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PPL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def no_effect_left_over():
    """Some tests drive generators and tables by hand, outside the guards that `infer` sets up."""
    unused.take()


@pytest.fixture(scope="session")
def arviz():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it announces its next version once a day
        import arviz
    return arviz


@pytest.fixture
def elpd_loo(arviz):
    """Python 3.11 gets ArviZ 0, and later ones ArviZ 1, which names the field differently."""
    field = "elpd_loo" if arviz.__version__.startswith("0.") else "elpd"
    return lambda data: getattr(arviz.loo(data), field)
