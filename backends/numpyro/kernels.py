"""The source of functions that a NumPyro program defines for itself, where they are quicker than JAX's own."""

import re

_WEIGH_ROWS = '''\
def weigh_rows(weights, matrix):
    """weights @ matrix. XLA fuses a sum of up to 32 short rows, which then beats its matrix product."""
    if weights.ndim == 1 and len(weights) <= 32 and matrix.shape[1] <= 512:
        return jnp.sum(weights[:, None] * matrix, 0)
    return jnp.dot(weights, matrix)


'''


_LOGADDEXP = '''\
def logaddexp_term(a, b):
    """exp(-|a - b|), also where both are -inf."""
    return jnp.exp(-jnp.abs(jnp.where(a == b, 0.0, a - b)))


@jax.custom_jvp
def logaddexp(a, b):
    """With its gradient it takes one exp, where JAX's own takes three and a log."""
    return jnp.maximum(a, b) + log1p_of_fraction(logaddexp_term(a, b))


@logaddexp.defjvp
def logaddexp_jvp(values, rates):
    (a, b), lesser = values, logaddexp_term(*values)
    shares = jnp.where(a > b, 1.0, lesser) * (1 / (1 + lesser)), jnp.where(a > b, lesser, 1.0) * (1 / (1 + lesser))
    return logaddexp(a, b), shares[0] * rates[0] + shares[1] * rates[1]


'''

_RECUR_NUMBERS = '''\
def recur_numbers(step, sequences, initial, constants):
    """`recur`, where each state is one number. The loops then hold no more than they must."""

    def advance(state, current, constants):
        return jnp.stack(step(*current, *state, *constants))

    start = jnp.array(initial, float)
    first, given, fixed = jax.lax.stop_gradient((start, sequences, constants))
    history = jax.lax.scan(lambda state, now: (advance(state, now, fixed), state), first, given, unroll=4)[1]
    jacobians = jax.vmap(jax.jacfwd(advance), (0, 0, None))(history, given, fixed)
    updates = jax.vmap(advance, (0, 0, None))(history, sequences, constants)
    return list(recur_history(history, jacobians, start, updates).T)


@jax.custom_vjp
def recur_history(history, jacobians, start, updates):
    """Its gradient goes back to the start and to each update, by a linear recursion."""
    return history


def recur_adjoints(jacobians, adjoints):
    def retreat(later, now):
        return now[1] + sum(later[k] * now[0][k] for k in range(len(later))), later

    return None, None, *jax.lax.scan(retreat, jnp.zeros(len(adjoints.T)), (jacobians, adjoints), reverse=True, unroll=4)


recur_history.defvjp(lambda history, jacobians, *_: (history, jacobians), recur_adjoints)


'''


def needed_by(body: str) -> str:
    sources = {"weigh_rows": _WEIGH_ROWS, "logaddexp": _LOGADDEXP, "recur_numbers": _RECUR_NUMBERS}
    return "".join(source for name, source in sources.items() if re.search(rf"(?<![.\w]){name}\(", body))
