"""Optional dependencies, loaded on first use."""

import importlib
from typing import Any

_EXTRAS = {"matplotlib": "plot", "pandas": "pandas", "arviz": "arviz"}


def require(module: str) -> Any:
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise ModuleNotFoundError(
            f"this needs {package}, which is not installed. Run `pip install {package}`, or "
            f"install ppl with its [{_EXTRAS[package]}] extra.",
            name=package,
        ) from None
