"""A model as a person would write it in NumPyro."""

import re

from crossbayes.backends.numpyro import vocabulary
from crossbayes.backends.numpyro.source import RECUR_SOURCE
from crossbayes.backends.numpyro.statements import append_within, flat_between, flat_on
from crossbayes.codegen.plain.data import PlainModel
from crossbayes.codegen.plain.notation import repeated
from crossbayes.codegen.plain.outline import Variable
from crossbayes.codegen.plain.python_data import raw_data
from crossbayes.codegen.plain.python_writer import PlainWriter
from crossbayes.ir.axes import Axes
from crossbayes.ir.domains import is_finite
from crossbayes.ir.expr import ZERO, Expr

FAMILIES = {
    "Normal": "Normal({loc}, {scale})",
    "HalfNormal": "HalfNormal({scale})",
    "LogNormal": "LogNormal({loc}, {scale})",
    "Cauchy": "Cauchy({loc}, {scale})",
    "HalfCauchy": "HalfCauchy({scale})",
    "StudentT": "StudentT({df}, {loc}, {scale})",
    "Exponential": "Exponential(rate={rate})",
    "Gamma": "Gamma({shape}, rate={rate})",
    "InverseGamma": "InverseGamma({shape}, {scale})",
    "Weibull": "Weibull(scale={scale}, concentration={shape})",
    "Laplace": "Laplace({loc}, {scale})",
    "Logistic": "Logistic({loc}, {scale})",
    "Beta": "Beta({a}, {b})",
    "Uniform": "Uniform({low}, {high})",
    "Dirichlet": "Dirichlet({concentration})",
    "LKJ": "LKJ({size}, {concentration})",
    "LKJCholesky": "LKJCholesky({size}, {concentration})",
    "MultivariateNormal covariance": "MultivariateNormal({loc}, covariance_matrix={covariance})",
    "MultivariateNormal cholesky": "MultivariateNormal({loc}, scale_tril={cholesky})",
    "Bernoulli": "Bernoulli(probs={p})",
    "Bernoulli logit": "Bernoulli(logits={p})",
    "Binomial": "Binomial({n}, probs={p})",
    "Binomial logit": "Binomial({n}, logits={p})",
    "BetaBinomial": "BetaBinomial({a}, {b}, {n})",
    "Poisson": "Poisson({rate})",
    "NegativeBinomial": "NegativeBinomial2({mean}, {dispersion})",
    "Multinomial": "Multinomial({n}, probs={probs})",
    "Categorical": "Categorical(probs={p})",
    "Categorical logit": "Categorical(logits={p})",
    "OrderedLogit": "OrderedLogistic({loc}, {cutpoints})",
}
_CONSTRAINTS = {"simplex": "simplex", "ordered": "ordered_vector"}

_SCRIPT = '''\
"""The model {name}, written for NumPyro by crossbayes. Run it with the path of its JSON data."""

import json
import sys

import jax
{imports}import numpy as np
import numpyro
import numpyro.distributions as dist
{special}

{helpers}{signature}
{body}


{fit}'''
FIT = '''\
def fit(data, seed=0, num_warmup=1000, num_samples=1000, num_chains={chains}):
    """Draws of every variable and report, by name, each of shape (chain, draw, ...)."""
    nuts = numpyro.infer.NUTS(model)
    mcmc = numpyro.infer.MCMC(
        nuts, num_warmup=num_warmup, num_samples=num_samples, num_chains=num_chains, chain_method="sequential"
    )
    mcmc.run(jax.random.key(seed), {arguments})
{finish}


if __name__ == "__main__":
    numpyro.enable_x64()
    with open(sys.argv[1]) as file:
        numpyro.diagnostics.print_summary(fit(json.load(file)))
'''
FINISH = "    return mcmc.get_samples(group_by_chain=True)"
_FINISH_WITH_DRAWS = """\
    draws, names = mcmc.get_samples(group_by_chain=True), {names}
    given_draws = numpyro.infer.Predictive(model, draws, return_sites=names, batch_ndims=2)
    return draws | given_draws(jax.random.key(seed + 1), **data, draw_discrete=True)"""

_FORWARD = '''\
def forward(start, moves, evidence):
    """The forward algorithm, in logs. Steps come first, and a move is from its row's state to its column's."""

    def step(before, current):
        after = special.logsumexp(before[..., None] + current[0], -2) + current[1]
        return after, after

    first, moves = start + evidence[0], moves + jnp.zeros_like(evidence)[..., None]
    return jnp.concatenate([first[None], jax.lax.scan(step, first, (moves[1:], evidence[1:]))[1]])
'''
_BACKWARD = '''\
def backward(forward, moves, key):
    """A path of states: the last, and then each given the one after it."""

    def step(after, current):
        into = jnp.take_along_axis(current[0], after[..., None, None], -1)[..., 0]
        state = jnp.argmax(current[1] + into, -1)
        return state, state

    noisy, moves = forward + jax.random.gumbel(key, forward.shape), moves + jnp.zeros_like(forward)[..., None]
    last = jnp.argmax(noisy[-1], -1)
    return jnp.concatenate([jax.lax.scan(step, last, (moves[1:], noisy[:-1]), reverse=True)[1], last[None]])
'''


def plain_program(model: PlainModel) -> tuple[str, str]:
    """The source, and the data at hand."""
    outline = model.outline
    writer = NumPyroWriter(model.spec, outline, model.names)
    signature = writer.source([f"def model({writer.take_data(model)}):"], margin="")
    writer.lines += [""] * bool(writer.lines)
    for variable in outline.variables:
        writer.variable(variable)
    writer.report()
    for factor in outline.factors:
        writer.factor(factor.name, repeated(factor.log_density, factor.plates))
    drawn = outline.drawn
    if drawn:
        writer.lines.append("")
        writer.results_on_request()
    helpers, body = writer.helpers(), writer.source(writer.lines)
    finish = _FINISH_WITH_DRAWS.format(names=writer.listing(drawn)) if drawn else FINISH
    source = _SCRIPT.format(
        name=model.spec.name,
        imports="import jax.numpy as jnp\n" * ("jnp" in helpers + body),
        special="from jax.scipy import special\n" * ("special" in helpers + body),
        helpers=helpers,
        signature=signature,
        body=body,
        fit=FIT.format(chains=4, arguments="**data", finish=finish),
    )
    return source, raw_data(model)


def _unchecked(distribution: str) -> str:
    """NumPyro's check of a value refuses a positive family's 0, and fails on NumPy's arrays beside a traced bound."""
    is_affected = distribution.startswith(("Exponential", "Half", "Uniform", "Truncated", "Multinomial"))
    is_affected |= "Binomial(" in distribution[:13] and not re.match(r"Binomial\(\d+,", distribution)
    return distribution.removesuffix(")") + ", validate_args=False)" if is_affected else distribution


class NumPyroWriter(PlainWriter):
    library, tensor, loop = "jnp", "jnp.asarray", RECUR_SOURCE
    distributions = FAMILIES
    functions = vocabulary.FUNCTIONS | {
        "lt": "{} < {}",
        "le": "{} <= {}",
        "gt": "{} > {}",
        "ge": "{} >= {}",
        "eq": "{} == {}",
        "is_missing": "jnp.isnan({})",
        "log_sigmoid": "jax.nn.log_sigmoid({})",
        "normal_cdf": "special.ndtr({})",
        "log_normal_cdf": "special.log_ndtr({})",
        "cholesky": "jnp.linalg.cholesky({})",
        "solve": "jnp.linalg.solve(jnp.tril({}), {}[..., None])[..., 0]",
    }
    own_helpers = {"forward": _FORWARD, "backward": _BACKWARD}  # noqa: RUF012

    def log_density(self, distribution: str, x: str) -> str:
        return f"dist.{_unchecked(distribution)}.log_prob({x})"

    def record(self, name: str, value: str, axes: Axes) -> str:
        return f'numpyro.deterministic("{name}", {value})'

    def categorical(self, name: str, logits: str, axes: Axes) -> str:
        return f'numpyro.sample("{name}", dist.Categorical(logits={logits}, validate_args=False))'

    def path(self, name: str, forward: str, moves: str) -> str:
        return f"backward({forward}, {moves}, numpyro.prng_key())"

    def uniform(self, name: str, shape: str) -> str:
        return f"jax.random.uniform(numpyro.prng_key(), {shape})"

    def range(self, start: Expr, stop: Expr) -> str:
        """Its length must be known when JAX traces the model, so NumPy works out its ends."""
        stored, first = dict(self._stored), len(self.lines)
        self._stored = {leaf: name for leaf, name in stored.items() if not leaf.args and "jnp" not in name}
        text = super().range(start, stop).removeprefix("jnp.")
        self.lines[first:] = [line.replace("jnp.", "np.") for line in self.lines[first:]]
        self._stored = stored
        return "jnp." + text.replace("jnp.", "np.")

    def factor(self, name: str, terms: Expr) -> None:
        self.report([terms])
        total = f"{self.operand(terms)}.sum()" if terms.axes else self.text(terms)
        self.lines.append(f'numpyro.factor("{self.names.claim(name)}", {total})')

    def variable(self, variable: Variable) -> None:
        name, own, law = variable.name, self.names.own[variable.name], variable.law
        self.report([variable.low, variable.high, *([] if law is None else law.args[1:])])
        is_own = law is not None and variable.constraint != "ordered"
        if law is not None and is_own and variable.is_truncated:
            ends = zip(("low", "high"), (variable.low, variable.high), strict=True)
            limits = "".join(f", {side}={self.aligned(end, law.axes)}" for side, end in ends if is_finite(end))
            is_own = law.attr.family == "Normal"
            template = f"TruncatedNormal({{loc}}, {{scale}}{limits})"
        else:
            template = ""
        if not variable.is_observed:
            self.hold(variable.leaf, own)
        if law is None or not is_own:
            distribution, observed = self._flat(variable), ""
        else:
            distribution, observed = self.law(law, variable.batch, template)
        if variable.is_observed:
            distribution = _unchecked(distribution)
            self._within(variable.batch, f'numpyro.sample("{name}", dist.{distribution}, obs={observed})')
            return
        is_turned = variable.order != variable.leaf.axes
        site = self.names.claim(f"{name}_transposed") if is_turned else name
        self._within(variable.batch, f'{own} = numpyro.sample("{site}", dist.{distribution})')
        if is_turned:
            self.lines.append(f"{own} = {self.record(name, self._moved(own, variable.order, variable.leaf.axes), ())}")
        if law is not None and not is_own:
            self.factor(f"{name}_prior", variable.density)

    def _flat(self, variable: Variable) -> str:
        event = f"({self.shape(variable.event)},)" if variable.event else "()"
        if variable.constraint:
            is_positive = variable.constraint == "ordered" and variable.low is ZERO
            return flat_on("positive_" * is_positive + _CONSTRAINTS[variable.constraint], event)
        low, high = (self.aligned(x, variable.batch) if is_finite(x) else None for x in (variable.low, variable.high))
        return flat_between(low, high, event)

    def _within(self, plates: Axes, statement: str) -> None:
        append_within(self.lines, {axis.name: self.sizes[axis] for axis in plates}, statement)
