"""OnLinRel's coefficient vector, which the policy itself never has to form."""

from typing import TYPE_CHECKING, Any

import numpy as np

from onlinrel_jax.analysis.plots.layout import pyplot_figure
from onlinrel_jax.analysis.plots.styles import style
from onlinrel_jax.core.checks import as_array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def coefficients(history: Any, query: Any) -> np.ndarray:
    """The a with query ≈ Σ aₛ zₛ that OnLinRel has after playing the rows zₛ of `history`.

    Its estimate is a·r, its width β‖a‖, and its residual `query − a @ history`. A zero row has
    the coefficient 0, and does not count as a round.

    Example:
        >>> import onlinrel_jax as ol
        >>> print(ol.coefficients([(2, 0), (1, 1), (0, 0.5)], (1, 2)) * 6)
        [ 1.  5. 14.]
    """
    history = as_array("history", history, rounds=None, dim=None).astype(float)
    query = as_array("query", query, dim=history.shape[1]).astype(float)
    played = np.flatnonzero(history.any(1))
    a, u = np.zeros(len(history)), query  # u is the uₛ of docs/algorithms.md.
    for s in played:
        z = history[s]
        a[s] = z @ u / (z @ z)
        u = query + u - a[s] * z
    return a / max(len(played), 1)


def plot_coefficients(history: Any, query: Any, ax: "Axes | None" = None) -> "Axes":
    """Draw `coefficients` against the round, beside the shortest ones that least squares finds."""
    online = coefficients(history, query)
    history, query = np.asarray(history, float), np.asarray(query, float)
    shortest = np.linalg.lstsq(history.T, query)[0]
    ax = ax or pyplot_figure(layout="constrained").subplots()
    ax.axhline(0, color="0.6", lw=0.8)
    for index, (name, a) in enumerate({"OnLinRel": online, "Least squares": shortest}.items()):
        residual = np.linalg.norm(query - a @ history)
        label = f"{name}: ‖a‖ = {np.linalg.norm(a):.3g}, residual {residual:.3f}"
        look: dict[str, Any] = style(index) | {"linestyle": "", "label": label}
        ax.plot(np.arange(1, len(a) + 1), a, **look)
    ax.set(xlabel="Round s", ylabel="Coefficient of round s")
    ax.locator_params(axis="x", integer=True)
    ax.legend(frameon=False, fontsize="small", loc="lower left", bbox_to_anchor=(0, 1))
    return ax
