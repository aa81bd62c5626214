"""Priors as users write them, such as `binomial(n=100, p=0.15)`. Their values reach a spec as data."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from crossbayes.errors import InputError
from crossbayes.ir.distribution import Distribution
from crossbayes.language import DiscreteUniform, LogNormal, Model, NegativeBinomial, Poisson, Reciprocal
from crossbayes.models.bags.spec import Prior, paper_alpha_prior, paper_k_prior

MAX_TYPES = 10**12

DEFAULT_K_PRIOR, DEFAULT_ALPHA_PRIOR = "reciprocal(low=1, high=1e9)", "lognormal(loc=0.5, scale=2.5)"
PRESETS = {"paper": ("binomial(n=100, p=0.15)", "gamma(shape=4, rate=2)")}
"""The priors on k and on alpha."""

_CALL = re.compile(r"\s*([A-Za-z][\w\s-]*?)\s*(?:\((.*)\))?\s*", re.DOTALL)


class _Parameter(NamedTuple):
    data: str
    """The spec's name for it."""
    low: float
    high: float
    whole: bool = False
    default: float | None = None


@dataclass(frozen=True)
class _Family:
    declare: Prior
    parameters: Mapping[str, _Parameter]


def _reciprocal(m: Model) -> Distribution:
    return Reciprocal(low=m.data("min_types"), high=m.data("max_types"))


def _uniform(m: Model) -> Distribution:
    return DiscreteUniform(low=m.data("min_types"), high=m.data("max_types"))


def _poisson(m: Model) -> Distribution:
    return Poisson(rate=m.data("mean_types")).at_least(1)


def _negative_binomial(m: Model) -> Distribution:
    return NegativeBinomial(mean=m.data("mean_types"), dispersion=m.data("dispersion")).at_least(1)


def _lognormal(m: Model) -> Distribution:
    return LogNormal(loc=m.data("loc"), scale=m.data("scale"))


_LOW = _Parameter("min_types", 1, MAX_TYPES, whole=True, default=1)
_HIGH = _Parameter("max_types", 1, MAX_TYPES, whole=True)
_MEAN = _Parameter("mean_types", 1e-6, 1e9)

_FAMILIES: dict[str, dict[str, _Family]] = {
    "k": {
        "reciprocal": _Family(_reciprocal, {"low": _LOW, "high": _HIGH._replace(default=1e9)}),
        "binomial": _Family(paper_k_prior, {"n": _HIGH, "p": _Parameter("lambda", 1e-12, 1 - 1e-12)}),
        "poisson": _Family(_poisson, {"mean": _MEAN}),
        "negative_binomial": _Family(
            _negative_binomial, {"mean": _MEAN, "dispersion": _Parameter("dispersion", 0.01, 1e9)}
        ),
        "uniform": _Family(_uniform, {"low": _LOW, "high": _HIGH}),
    },
    "alpha": {
        "gamma": _Family(
            paper_alpha_prior, {"shape": _Parameter("shape", 0.01, 1e9), "rate": _Parameter("rate", 1e-9, 1e9)}
        ),
        "lognormal": _Family(_lognormal, {"loc": _Parameter("loc", -20, 20), "scale": _Parameter("scale", 1e-6, 10)}),
    },
}
_OTHER_SPELLINGS = {
    "negbinomial": "negative_binomial",
    "negativebinomial": "negative_binomial",
    "log_normal": "lognormal",
}
_OTHER_NAMES = {"poisson": {"rate": "mean", "lambda": "mean"}, "binomial": {"lambda": "p"}}


@dataclass(frozen=True)
class StatedPrior:
    """A family and its values. Those on k are truncated at 1, and renormalised."""

    family: str
    values: Mapping[str, float]
    _family: _Family = field(repr=False)

    @classmethod
    def parse(cls, text: str, variable: str) -> Self:
        """Read a prior on `variable`, which is "k" or "alpha".

        >>> print(StatedPrior.parse("Uniform(high = 5e2)", "k"))
        uniform(low=1, high=500)
        """
        families, call = _FAMILIES[variable], _CALL.fullmatch(text) if isinstance(text, str) else None
        name = re.sub(r"[\s-]+", "_", call[1].lower()) if call else ""
        name = _OTHER_SPELLINGS.get(name, name)
        if call is None or name not in families:
            choices = "; ".join(_usage(*item) for item in families.items())
            raise InputError(f"{text!r} is not a prior on {variable}; write one of: {choices}")
        try:
            return cls(name, _values(name, families[name], call[2] or ""), families[name])
        except InputError as error:
            raise InputError(f"the prior {text!r} on {variable}: {error}") from None

    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{name}={value:.15g}' for name, value in self.values.items())})"

    @property
    def declare(self) -> Prior:
        return self._family.declare

    @property
    def data(self) -> dict[str, float]:
        return {self._family.parameters[name].data: value for name, value in self.values.items()}


def _usage(name: str, family: _Family) -> str:
    return f"{name}({', '.join(f'{parameter}=...' for parameter in family.parameters)})"


def _values(name: str, family: _Family, arguments: str) -> dict[str, float]:
    given: dict[str, float] = {}
    for argument in filter(str.strip, arguments.split(",")):
        key, equals, number = (part.strip() for part in argument.lower().partition("="))
        key = _OTHER_NAMES.get(name, {}).get(key, key)
        if not equals or key not in family.parameters or key in given:
            raise InputError(f"cannot use {argument.strip()!r}; name each value once, as in {_usage(name, family)}")
        given[key] = _number(key, number, family.parameters[key])
    values = {}
    for key, parameter in family.parameters.items():
        if (value := given.get(key, parameter.default)) is None:
            raise InputError(f"{key} is missing; write {_usage(name, family)}")
        values[key] = float(value)
    if values.get("low", 0) > values.get("high", math.inf):
        raise InputError(f"low = {values['low']:g} is above high = {values['high']:g}")
    return values


def _number(name: str, text: str, parameter: _Parameter) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not parameter.low <= value <= parameter.high or (parameter.whole and value % 1):
        kind = "a whole number" if parameter.whole else "a number"
        raise InputError(f"{name} must be {kind} from {parameter.low:.12g} to {parameter.high:.12g}, not {text!r}")
    return value
