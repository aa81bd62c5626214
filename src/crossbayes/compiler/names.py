"""Identifiers for generated code, which are safe in both Python and Stan."""

import keyword
import re
from collections.abc import Iterable

_STAN = """
    array auto cholesky_factor_corr cholesky_factor_cov column_stochastic_matrix complex complex_matrix
    complex_row_vector complex_vector corr_matrix cov_matrix data export extern false fatal_error functions generated
    int jacobian lower matrix model multiplier offset ordered parameters positive_ordered print profile quantities real
    reject repeat row_stochastic_matrix row_vector simplex static struct sum_to_zero_matrix sum_to_zero_vector target
    then transformed true truncate tuple typedef unit_vector until upper var vector void
"""
_USED_BY_GENERATED_CODE = (
    "dist float jax jnp json len log_falling log_rising np numpyro pm pmx pt range special term value weigh_rows"
)
_RESERVED = frozenset([*keyword.kwlist, *_STAN.split(), *_USED_BY_GENERATED_CODE.split()])


class Names:
    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)

    def claim(self, wanted: str) -> str:
        """An unused identifier that is as close to `wanted` as it can be."""
        stem = re.sub(r"[\W_]+", "_", wanted).strip("_")
        stem += "_" * (stem in _RESERVED)
        name, number = stem, 1
        while name in self._taken:
            number += 1
            name = f"{stem.rstrip('_')}_{number}"
        self._taken.add(name)
        return name
