"""Adds to the arrays of a stored run what its policy has come to carry since."""

from typing import Any

import numpy as np

from onlinrel_jax.policies.learners.fixed_arms import MOST_SHRINKAGE


def completed(stored: dict[str, Any], fresh: dict[str, Any]) -> dict[str, Any]:
    """Both are by name, with leading axes for the runs and the policies."""
    # A wrapper that had no warnings kept no earlier state. The first one gives none.
    arrays = {k: x for k, x in fresh.items() if k.startswith("earlier.")} | stored
    for name in fresh.keys() - arrays.keys():
        if name.endswith("fixed.columns"):  # A subclass had no shortcut for fixed arms.
            stem, features = name.removesuffix("fixed.columns"), fresh[name].swapaxes(-1, -2)
            squares = ((features @ arrays[f"{stem}fit.root"]) ** 2).sum(-1)
            estimates = (features @ arrays[f"{stem}fit.theta"][..., None])[..., 0]
            own = {"columns": fresh[name], "estimates": estimates, "squares": squares}
            own |= {"floors": squares / MOST_SHRINKAGE, "updates": np.zeros(squares.shape[:-1])}
            arrays |= {f"{stem}fixed.{k}": x for k, x in own.items()}
    return arrays
