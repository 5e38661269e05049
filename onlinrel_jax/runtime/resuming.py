"""Goes on from a result that kept its states, once sure that it is the same simulation."""

import json
from typing import Any

import numpy as np
import xarray as xr

from onlinrel_jax.core.component import are_alike, describe, without_defaults
from onlinrel_jax.core.defaults import DefaultNumber, DefaultText
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.result import DIMS, STOPPED_AFTER
from onlinrel_jax.metrics.catalog import ON_REQUEST
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.runtime.simulation import Simulation
from onlinrel_jax.runtime.states import States, with_run_dims
from onlinrel_jax.vetting.fingerprint import digest, software
from onlinrel_jax.vetting.stages import code_of

CALL = "call"  # The attribute that holds what the result's other attributes leave out.


def call_of(simulation: Simulation) -> str:
    request = simulation.request
    codes = code_of(simulation.world), *map(code_of, simulation.stages)
    return json.dumps(
        {
            "record": request.record if isinstance(request.record, int) else list(request.record),
            "traces": request.traces,
            "history": bool(request.history),
            "metrics": describe({k: x for k, x in request.metrics.items() if k != STOPPED_AFTER}),
            "software": digest(software()),
            "code": dict(zip(["", *request.policies], codes, strict=True)),
        }
    )


class Resumption:
    def __init__(self, earlier: Any) -> None:
        self._earlier = with_run_dims(earlier)
        if CALL not in self._earlier.attrs:
            raise SettingError("resume must be a result that was simulated with keep_states=True")
        self._call = json.loads(self._earlier.attrs[CALL])
        self.played = int(self._earlier["round"].max())

    def completed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments of `simulate`, with the earlier call's in place of those not given."""
        earlier, call = self._earlier, self._call
        own = {
            "instances": earlier["instance"].values.tolist(),
            "seeds": earlier["seed"].values.tolist(),
            "root_seed": int(earlier.attrs["root_seed"]),
            "dtype": earlier.attrs["dtype"],
            "record": call["record"],
            "traces": call["traces"],
            "metrics": [name for name in call["metrics"] if name in ON_REQUEST],
        }
        arguments = arguments | {"history": arguments["history"] or call.get("history", False)}
        return arguments | {name: x for name, x in own.items() if _is_default(arguments[name])}

    def states(self, simulation: Simulation) -> States:
        """Refuse a request that differs from the earlier one in more than which runs it plays."""
        request, attrs, call = (
            simulation.request,
            self._earlier.attrs,
            json.loads(call_of(simulation)),
        )
        # `States.restore` sees whether a default has come to another value than it had.
        policies = json.loads(attrs["policies"], object_hook=without_defaults)
        settings = {
            "horizon": (request.horizon, attrs["horizon"]),
            "root_seed": (request.root_seed, attrs["root_seed"]),
            "dtype": (request.dtype, attrs["dtype"]),
            "environment": (_as_json(request.environment), json.loads(attrs["environment"])),
            "metrics or traces": (call["metrics"], self._call["metrics"]),
            "record": (call["record"], self._call["record"]),
        } | {
            f"policy {k!r}": (_as_json(request.described[k]), policies.get(k))
            for k in request.policies
        }
        if call["software"] == self._call["software"]:  # Other versions hash the same code apart.
            for label, code in call["code"].items():
                owner = f"policy {label!r} or its metrics" if label else "the environment"
                settings[f"code for {owner}"] = code, self._call["code"].get(label)
        for name, (now, before) in settings.items():
            if not are_alike(now, before):
                raise SettingError(
                    f"resume was simulated with another {name}, and can only go on as it began. To "
                    "carry what a policy has learnt into other settings, use ol.WarmStart"
                )
        return States.of(self._runs(request), list(request.policies))

    def joined(self, request: Request, later: xr.Dataset) -> xr.Dataset:
        """The earlier rounds, and then the `later`."""
        rounds = request.recorded_rounds()
        earlier = self._runs(request)
        earlier = earlier if "policy" in earlier.dims else earlier.expand_dims("policy")
        earlier = earlier.sel(policy=list(request.policies), round=rounds[rounds <= self.played])
        whole = {
            name: xr.Variable.concat([earlier[name].variable.transpose(*x.dims), x], "round")
            for name, x in later.variables.items()
            if "round" in x.dims
        }
        coordinates = {name: whole.pop(name) for name in later.coords if name in whole}
        rest = {name: later[name].variable for name in later.coords if name not in coordinates}
        variables = {name: whole.get(name, x.variable) for name, x in later.items()}
        return xr.Dataset(variables, rest | coordinates, later.attrs)

    def _runs(self, request: Request) -> xr.Dataset:
        rounds = request.recorded_rounds()
        wanted: tuple[Any, ...] = (
            list(request.policies),
            request.instances,
            request.seeds,
            rounds[rounds <= self.played],
        )
        for dim, values in zip(DIMS, wanted, strict=True):
            present = np.atleast_1d(self._earlier[dim])
            if len(set(present)) < len(present) or not np.isin(list(values), present).all():
                raise SettingError(f"resume must hold each {dim} that is asked for, and just once")
        return self._earlier.sel(instance=list(request.instances), seed=list(request.seeds))


def _is_default(value: Any) -> bool:
    return isinstance(value, DefaultNumber | DefaultText) or (
        isinstance(value, tuple) and not value
    )


def _as_json(component: Any) -> Any:
    return json.loads(json.dumps(describe(component)), object_hook=without_defaults)
