"""Predicts what each arm would have paid, for the direct method and the doubly robust one."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from onlinrel_jax.core.checks import as_array, check_choice, shortened
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.environments.logged import LoggedBandit
from onlinrel_jax.offline.folds import Fold, in_blocks
from onlinrel_jax.offline.positions import OfRows, each_at_its_place, in_order_of_log

MODELS = ("ridge", "logistic")
_MOST_CLASSES = 20


def as_reward_model(
    model: Any, log: LoggedBandit, fewest_rows: int = 0
) -> Callable[[Fold], OfRows]:
    """With less than `fewest_rows` to learn from, it predicts their mean."""
    if isinstance(model, str | None) or hasattr(model, "fit"):
        estimator = _estimator(model, log.rewards)

        def fitted(fold: Fold) -> OfRows:
            if len(fold.for_model) >= fewest_rows:
                return _for_each_position(estimator, log, fold.for_model)
            return lambda rows: np.full((len(rows), log.arms), log.rewards[fold.for_model].mean())

        return fitted
    model = in_order_of_log("model", model, log)
    table = as_array("model", model, rows=len(log.played), arms=log.arms)
    return lambda fold: table.__getitem__


def _estimator(model: Any, rewards: np.ndarray) -> Any:
    # Here, because importing it takes half a second.
    from sklearn.base import is_classifier
    from sklearn.linear_model import LogisticRegression, Ridge

    if isinstance(model, type):
        raise SettingError(f"model is a class: write {model.__name__}(), with the brackets")
    if model is None:
        model = "logistic" if np.isin(rewards, (0, 1)).all() else "ridge"
    if isinstance(model, str):
        check_choice("model", model, MODELS)
        model = Ridge() if model == "ridge" else LogisticRegression(solver="newton-cholesky")
    if is_classifier(model) and not (
        hasattr(model, "predict_proba") and len(np.unique(rewards)) <= _MOST_CLASSES
    ):
        raise SettingError(
            "model is a classifier, which needs predict_proba and rewards with at most "
            f"{_MOST_CLASSES} different values: pass a regressor"
        )
    return model


def _for_each_position(estimator: Any, log: LoggedBandit, rows: np.ndarray) -> OfRows:
    """A rare position that these rows lack gets a model of them all."""
    own_rows = (rows[log.positions.places[rows] == x] for x in range(log.positions.length))
    return each_at_its_place(
        log, [_fitted(estimator, log, x if len(x) else rows) for x in own_rows]
    )


def _fitted(estimator: Any, log: LoggedBandit, rows: np.ndarray) -> OfRows:
    """Like a policy, it has one model for each arm, or one for all."""
    if not log.arms_share_features():
        predict = _fit(estimator, log, rows)

        def of_all_arms(rows: np.ndarray) -> np.ndarray:
            features = log.features_of(rows)
            return predict(features.reshape(-1, features.shape[2])).reshape(len(rows), -1)

        return of_all_arms

    own_rows = (rows[log.played[rows] == arm] for arm in range(log.arms))
    overall = _constant(log.rewards[rows].mean())
    models = [_fit(estimator, log, own) if len(own) else overall for own in own_rows]

    def arm_by_arm(rows: np.ndarray) -> np.ndarray:
        features = _every_arm(log, rows)
        return np.column_stack([predict(features[:, arm]) for arm, predict in enumerate(models)])

    return arm_by_arm


def _fit(estimator: Any, log: LoggedBandit, rows: np.ndarray) -> Callable[[np.ndarray], Any]:
    from sklearn.base import clone, is_classifier

    rewards = log.rewards[rows]
    if not np.ptp(rewards):  # As with rare clicks. A classifier would refuse it.
        return _constant(rewards[0])
    played = [_every_arm(log, x)[np.arange(len(x)), log.played[x]] for x in in_blocks(rows, log)]
    try:
        if not is_classifier(estimator):
            return clone(estimator).fit(np.concatenate(played), rewards).predict
        values, classes = np.unique(rewards, return_inverse=True)
        with warnings.catch_warnings():  # It starts at the answer if half the rows are clicks.
            warnings.filterwarnings("ignore", "Line search of Newton solver")
            fitted = clone(estimator).fit(np.concatenate(played), classes)
    except ValueError as error:
        cause = shortened(str(error), 300)
        raise SettingError(f"model cannot be fitted on {len(rows):,} rows: {cause}") from error
    return lambda features: fitted.predict_proba(features) @ values


def _every_arm(log: LoggedBandit, rows: np.ndarray) -> np.ndarray:
    features = log.features_of(rows)
    return np.broadcast_to(features, (len(rows), log.arms, features.shape[2]))


def _constant(value: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda features: np.full(len(features), value)
