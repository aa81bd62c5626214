"""Each plain program has its spec's density, up to a constant, and its reports, in its framework's own hands."""

import json
import subprocess
from functools import partial

import numpy as np
import pytest

from crossbayes import Settings, emit
from crossbayes.backends.stan.toolchain import executable, find_toolchain
from crossbayes.codegen.python_writer import execute
from tests.corpus.test_specs import POINTS, log_density, random_points
from tests.emit.cases import CORPUS, OWN, POSTERIORDB

QUICK = ("bags",)
IN_CI = ("dawid_skene", "vectors_ordered", "sequence_garch", "sequence_hidden_markov", "guessers")
QUICKLY = {"xla_backend_optimization_level": 0}


def cases(quick=(), in_ci=()):
    needs_data = pytest.mark.skipif(POSTERIORDB is None, reason="there is no copy of posteriordb in ../shared")
    found = []
    for name, make in (OWN | CORPUS).items():
        marks = [] if name in quick else [pytest.mark.ci if name in in_ci else pytest.mark.slow]
        found.append(pytest.param(make, id=name, marks=[*marks, *[needs_data] * (name in CORPUS)]))
    return found


class Points:
    """Some values of the spec's parameters, and what the spec makes of each."""

    def __init__(self, problem, backend):
        self.problem, self.emitted = problem, emit(problem, Settings(backend=backend), plain=True)
        self.data, self.posterior = json.loads(self.emitted.data), random_points(problem)
        self.expected = log_density(self.posterior)

    def value(self, name, number):
        """Of a parameter of the program, which may be one of the spec's in another form."""
        if name.endswith("_transposed"):
            site = next(x for x in self.problem.spec.parameters if x.shown_name == name.removesuffix("_transposed"))
            own = site.distribution
            event = [getattr(own, key) for key in ("_categories", "_along", "_rows", "_columns") if hasattr(own, key)]
            places = [site.shown.axes.index(axis) for axis in event]
            return np.moveaxis(self.value(site.shown_name, number), places, range(-len(places), 0))
        known = {site.shown_name for site in self.problem.spec.parameters} | set(self.posterior.values)
        return self.posterior.draws(name if name in known else name.removesuffix("_"))[0, number]

    def assert_density(self, found, names, tolerance=1e-9):
        """A parameter that stays in free coordinates has the density of those."""
        free = [x.stands_for for x in self.problem.spec.parameters if x.stands_for and x.name in names]
        jacobian = sum(self.posterior.draws(x.log_jacobian).reshape(POINTS, -1).sum(axis=1) for x in free)
        expected, possible = self.expected + jacobian, np.isfinite(self.expected)
        assert possible.sum() > 1 and (np.array(found)[~possible] < -1e29).all()
        assert np.ptp((found - expected)[possible]) < tolerance * max(1, abs(expected[possible]).max())

    def assert_reports(self, found):
        discrete = {site.leaf for site in self.problem.spec.discretes}
        for name, report in self.problem.spec.reports.items():
            if not report.variables & discrete:
                np.testing.assert_allclose(found[name], self.posterior.draws(name)[0, 0], rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("make", cases(QUICK, IN_CI))
def test_numpyro(make):
    import jax
    from numpyro.handlers import seed, substitute, trace
    from numpyro.infer import init_to_feasible
    from numpyro.infer.util import log_density

    points = Points(make(), "numpyro")
    model = execute(points.emitted.source)["model"]
    names = []

    def find_parameters():
        sites = trace(substitute(seed(model, 0), substitute_fn=init_to_feasible)).get_trace(**points.data)
        names.extend(name for name, site in sites.items() if site["type"] == "sample" and not site["is_observed"])

    @partial(jax.jit, compiler_options=QUICKLY)
    def evaluate(point):
        density = jax.value_and_grad(lambda point: log_density(model, (), points.data, point)[0])
        sites = trace(substitute(seed(model, 0), point)).get_trace(**points.data, draw_discrete=True)
        return *density(point), {name: site["value"] for name, site in sites.items()}

    with jax.enable_x64():
        jax.eval_shape(find_parameters)
        at = [{name: points.value(name, number) for name in names} for number in range(POINTS)]
        values, gradients, sites = zip(*map(evaluate, at), strict=True)
    points.assert_density(np.array(values), names, 1e-7)  # JAX's betaln has 7 digits
    assert all(np.isfinite(x).all() for x in gradients[np.argmax(points.expected)].values())
    points.assert_reports(sites[0])
    assert all(site.name in sites[0] or f"{site.name}_filled" in sites[0] for site in points.problem.spec.discretes)


@pytest.mark.parametrize("make", cases(in_ci=[*QUICK, *IN_CI[:3]]))
def test_pymc(make):
    import pytensor
    from pymc.pytensorf import rewrite_pregrad
    from scipy import stats

    if make is OWN["pieces_names"]:
        pytest.skip("it has a sum of over 32 terms, which PyTensor cannot add without a compiler")
    points = Points(make(), "pymc")
    model, mode = execute(points.emitted.source)["build"](**points.data), pytensor.compile.Mode("py", None)
    names, lkj = [rv.name for rv in model.free_RVs], np.zeros(POINTS)
    own = {site.shown_name: site for site in points.problem.spec.parameters}

    def value(name, number):
        if not name.endswith("_partial") or name in own:
            return points.value(name, number)
        site = own[name.removesuffix("_partial")]
        free = np.moveaxis(points.value(site.name, number), site.leaf.axes.index(site.event[0]), -1)
        lkj[number] += stats.logistic.logpdf(free).sum()  # from the density of the shares to that of their logits
        return stats.logistic.cdf(free)

    with pytensor.config.change_flags(cxx=""):
        terms = [model.rvs_to_values[rv] for rv in model.free_RVs]
        free = [
            rv.type() if (transform := model.rvs_to_transforms[rv]) is None else transform.forward(rv, *rv.owner.inputs)
            for rv in model.free_RVs
        ]
        given = [rv.type() for rv in model.free_RVs]
        free = [
            x if model.rvs_to_transforms[rv] is None else y
            for rv, x, y in zip(model.free_RVs, given, free, strict=True)
        ]
        free = pytensor.clone_replace(free, dict(zip(model.free_RVs, given, strict=True)))
        unconstrain = pytensor.function(given, free, mode=mode, on_unused_input="ignore")
        # Without a compiler PyTensor adds up to 32 terms at once, so NumPy adds these.
        parts = rewrite_pregrad(pytensor.tensor.stack([term.sum() for term in model.logp(jacobian=False, sum=False)]))
        slopes = pytensor.grad(None, terms, known_grads={parts: pytensor.tensor.ones(parts.type.shape)})
        outputs = [
            parts,
            pytensor.tensor.concatenate([slope.ravel() for slope in slopes]),
            *model.replace_rvs_by_values(model.deterministics),
        ]
        evaluate = pytensor.function(terms, outputs, mode=mode, on_unused_input="ignore")
        found = [evaluate(*unconstrain(*(value(name, number) for name in names))) for number in range(POINTS)]
    coordinates = [own[name.removesuffix("_partial")].name for name in names if name.endswith("_partial")]
    # PyMC's normal CDF takes the root of 2 in single precision.
    points.assert_density(np.array([row[0].sum() for row in found]) + lkj, [*names, *coordinates], 1e-8)
    assert np.isfinite(found[np.argmax(points.expected)][1]).all()
    points.assert_reports(dict(zip((each.name for each in model.deterministics), found[0][2:], strict=True)))


def stanc(*arguments):
    return subprocess.run([find_toolchain().cmdstan / "bin" / "stanc", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("make", cases([*QUICK, *IN_CI], OWN | CORPUS))
@pytest.mark.parametrize("plain", [True, False], ids=["plain", "compiled"])
def test_stanc_accepts_it(make, plain, tmp_path):
    (tmp_path / "model.stan").write_text(emit(make(), Settings(backend="stan"), plain=plain).source)
    result = stanc(tmp_path / "model.stan")
    assert result.returncode == 0, result.stderr


@pytest.mark.xdist_group("stan")
@pytest.mark.parametrize("make", cases(in_ci=["sequence_hidden_markov"]))
def test_stan(make, tmp_path):
    from cmdstanpy import CmdStanModel

    points = Points(make(), "stan")
    (tmp_path / "model.stan").write_text(points.emitted.source)
    names = list(json.loads(stanc("--info", tmp_path / "model.stan").stdout)["parameters"])
    model = CmdStanModel(exe_file=executable(points.emitted.source))
    at = [{name: points.value(name, number) for name in names} for number in range(POINTS)]
    rows = [
        np.array(model.log_prob(point, points.data, jacobian=False, sig_figs=17)).ravel() if np.isfinite(x) else [x]
        for point, x in zip(at, points.expected, strict=True)
    ]
    points.assert_density(np.array([row[0] for row in rows]), names)
    assert np.isfinite(rows[np.argmax(points.expected)]).all()
    once = {"chains": 1, "fixed_param": True, "iter_sampling": 1, "sig_figs": 17, "show_progress": False}
    fit = model.sample(points.data, inits=at[0], **once)
    points.assert_reports({name: x[0] for name, x in fit.stan_variables().items()})


@pytest.mark.parametrize("make", cases(QUICK))
def test_the_backends_own_program_works_out_its_quantities(make):
    import jax
    from numpyro.handlers import seed

    problem = make()
    emitted, points = emit(problem, Settings(backend="numpyro")), random_points(problem)
    wanted = {*problem.spec.reports, *problem.spec.latent} - set(points.values)
    quantities = seed(execute(emitted.source).get("quantities", lambda data, draw: {}), 0)
    with jax.enable_x64():
        evaluate = jax.jit(partial(quantities, json.loads(emitted.data)), compiler_options=QUICKLY)
        found = evaluate({name: x[0, 0] for name, x in points.values.items()})
    assert set(found) == wanted
    for name in wanted:
        expected, discrete = points.draws(name)[0, 0], {site.leaf for site in problem.spec.discretes}
        assert found[name].shape == expected.shape
        if not discrete & points.expression(name).variables:
            np.testing.assert_allclose(found[name], expected, rtol=1e-5, atol=1e-9)
