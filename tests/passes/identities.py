"""What must hold of a spec after the general passes. The oracle is the spec as written, which none has touched."""

import numpy as np

from crossbayes import Settings
from crossbayes.compiler.eliminate import eliminate
from crossbayes.inference.starts import starting_point
from crossbayes.ir.functions import sum_over


def points(problem):
    for seed in range(4):
        values = starting_point(problem, problem.evaluator, {}, seed).values
        yield problem.evaluator.given({site.leaf: values[site.name] for site in problem.spec.parameters})


def as_written(problem):
    return eliminate(problem.stabilised if problem.spec.discretes else problem.spec).log_density


def assert_density_is_kept(problem, without=()):
    density = problem.for_sampler(Settings(without=without)).log_density
    for point in points(problem):
        np.testing.assert_allclose(point(density), point(as_written(problem)), rtol=1e-12)


def assert_integrals_are_right(problem):
    """log p(y, phi) + log p(theta | y, phi) = log p(y, phi, theta), up to a constant."""
    spec = problem.for_sampler(Settings(), integrating=True)
    conditionals = (sum_over(site.scalar.log_density(site.leaf), *site.plates) for site in spec.conditionals)
    whole = sum(conditionals, spec.log_density)
    found, wanted = np.transpose([point.together(whole, as_written(problem)) for point in points(problem)])
    assert np.ptp(found - wanted) < 1e-8 + 1e-12 * abs(wanted).max()
