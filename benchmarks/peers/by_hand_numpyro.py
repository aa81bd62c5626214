"""The bag model written by hand in NumPyro. Run it in a process of its own: it sets JAX's global options."""

import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import gammaln, logsumexp
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import initialize_model

from benchmarks.peers import common
from benchmarks.peers.common import DRAWS, WARMUP, answer, last_bag

XLA_OPTIONS = {
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_cpu_prefer_vector_width": 512,
}


def model(data):
    alpha = numpyro.sample("alpha", dist.Gamma(data["shape"], data["rate"], validate_args=False))
    total = alpha * jnp.arange(1, data["log_weights"].shape[1] + 1)
    by_size = gammaln(total) - gammaln(total + data["sizes"][:, None])
    by_bag = logsumexp(data["log_weights"] + by_size[data["size_of_bag"]], axis=1)
    numpyro.factor("counts", by_bag.sum() + (gammaln(alpha + data["counts"]) - gammaln(alpha)).sum())


def prepare(fit):
    """Bags of one size share their lgamma, which is most of the cost in JAX."""
    data = common.prepare(fit)
    data["sizes"], data["size_of_bag"] = np.unique(data.pop("tokens"), return_inverse=True)
    return data


class Plain:
    """`MCMC.run` for each fit, on one core."""

    def __init__(self, cores):
        numpyro.enable_x64()

    def run(self, fits):
        series = []
        for seed, fit in enumerate(fits):
            mcmc = MCMC(NUTS(model), num_warmup=WARMUP, num_samples=DRAWS, progress_bar=False)
            mcmc.run(jax.random.key(seed), prepare(fit))
            series.append(last_bag(fit, np.asarray(mcmc.get_samples()["alpha"])))
        return answer(series)


class Expert:
    """`lax.map` over the fits of each shape, compiled beforehand, with a thread for each core.

    It has every option of our own runner: XLA's, the Philox generator, a flat position and forward mode.
    """

    def __init__(self, cores):
        os.environ["XLA_FLAGS"] = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"
        numpyro.enable_x64()
        self.cores = cores
        self.sample = jax.jit(lambda seeds, data: jax.lax.map(lambda each: _chain(*each), (seeds, data)))

    def prepare_for(self, fits):
        self.compiled = {
            shape: self.sample.lower(*shares[0]).compile(compiler_options=XLA_OPTIONS)
            for shape, shares in self._batches(fits)
        }

    def run(self, fits):
        alpha, steps = np.empty((2, len(fits), DRAWS))

        def sample(shape, numbers, data):
            alpha[numbers], steps[numbers] = self.compiled[shape](numbers, data)

        with ThreadPoolExecutor(self.cores) as pool:
            jobs = [pool.submit(sample, shape, *share) for shape, shares in self._batches(fits) for share in shares]
            for job in jobs:
                job.result()
            return answer(list(pool.map(last_bag, fits, alpha)), steps.mean(axis=1))

    def _batches(self, fits):
        """For each shape, an equal share of its fits for each core: their numbers, and their data stacked."""
        prepared, by_shape = [prepare(fit) for fit in fits], defaultdict(list)
        for number, data in enumerate(prepared):
            by_shape[data["log_weights"].shape, data["sizes"].shape].append(number)
        for shape, numbers in by_shape.items():
            numbers = np.resize(numbers, len(numbers) + -len(numbers) % self.cores)
            longest = max(len(prepared[number]["counts"]) for number in numbers)
            for data in (prepared[number] for number in numbers):  # a count of 0 adds nothing
                data["counts"] = np.pad(data["counts"], (0, longest - len(data["counts"])))
            shares = [
                (share, {name: np.stack([prepared[number][name] for number in share]) for name in prepared[0]})
                for share in numbers.reshape(-1, self.cores).T
            ]
            yield shape, shares


def _chain(seed, data):
    start_key, chain_key = jax.random.split(jax.random.key(seed, impl="philox4x32"))
    start, potential, *_ = initialize_model(start_key, model, model_args=(data,), validate_grad=False)
    kernel = NUTS(potential_fn=lambda x: potential({"alpha": x[0]}), forward_mode_differentiation=True)

    def step(state, _):
        state = kernel.sample(state, (), {})
        return state, (state.z[0], state.num_steps)

    first = kernel.init(chain_key, WARMUP, start.z["alpha"][None], (), {})
    _, (log_alpha, steps) = jax.lax.scan(step, first, length=WARMUP + DRAWS)
    return jnp.exp(log_alpha[WARMUP:]), steps[WARMUP:]
