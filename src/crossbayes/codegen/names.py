"""Identifiers for generated code, which are safe in Python, in Stan, and in the C++ that Stan becomes.

A name stays as it is unless one of those could mistake it for something of its own. Then it gains an underscore,
as in `lambda_`, since none of their own names ends in just one.
"""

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
# stanc renames C++'s keywords itself, but not the members of the class that it writes, nor most macros.
_CPP = """
    RNG VecI VecR VecVar constrained_param_names get_constrained_sizedtypes get_dims get_param_names
    get_unconstrained_sizedtypes log_prob log_prob_impl model_base_crtp model_compile_info model_name num_params_r
    size_t transform_inits transform_inits_impl unconstrain_array unconstrain_array_impl unconstrained_param_names
    write_array write_array_impl

    EIO EOF L_ctermid L_cuserid L_tmpnam NAN P_tmpdir booleantype chkder_factor chkder_log10e errno linux
    math_errhandling sa_handler sa_sigaction sched_priority stderr stdin stdout sunbooleantype unix w_coredump w_retcode
    w_stopsig w_stopval w_termsig
"""
_USED_BY_GENERATED_CODE = """
    dist float jax jnp json len log_falling log_rising np numpyro pm pmx pt pytensor range recur self special term value
    weigh_rows beta_log_odds gamma_log_odds integrate_decay normal_log_odds
    log1p_of_fraction logaddexp logaddexp_jvp logaddexp_term whole_part to_bits from_bits value_and_gradient
    recur_numbers recur_history recur_adjoints
"""
_RESERVED = frozenset([*keyword.kwlist, *_STAN.split(), *_CPP.split(), *_USED_BY_GENERATED_CODE.split()])
_RESERVED_FORMS = re.compile(
    r"""
    .*_lup[dm]f                            # Stan's unnormalised densities
    | .*_model(_namespace)?                # the C++ class, which is named after the program's file
    | (?![A-Z]{2,3}\d*$)[A-Z][\d_]*[A-Z].*  # like a macro (HUGE, M_PI, PRId8), and not a short acronym (IQ, EC50)
    """,
    re.VERBOSE,
)
_LIKE_AN_INCLUDE_GUARD = re.compile(r"[A-Z]{2,}(_\w+){2,}")
"""These macros may end in an underscore, so such a name goes into lower case."""


class Names:
    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)

    def claim(self, wanted: str) -> str:
        """An unused identifier that is as close to `wanted` as it can be."""
        stem = re.sub(r"[\W_]+", "_", wanted).strip("_")
        if stem.isupper() and _LIKE_AN_INCLUDE_GUARD.fullmatch(stem):
            stem = stem.lower()
        name, number = _escaped(stem), 1
        while name in self._taken:
            number += 1
            name = _escaped(f"{stem}_{number}")
        self._taken.add(name)
        return name


def _escaped(name: str) -> str:
    return f"{name}_" if name in _RESERVED or _RESERVED_FORMS.fullmatch(name) else name
