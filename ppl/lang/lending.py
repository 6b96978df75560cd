"""Give a run a value that the sender keeps too."""

from typing import Any

import numpy as np

from ppl.dist import Choice


def lent(dist: Any, value: Any) -> Any:
    """A model may write to an array that it draws, unless that is an option that it offered."""
    if type(value) is not np.ndarray or isinstance(dist, Choice):
        return value
    return value.copy()
