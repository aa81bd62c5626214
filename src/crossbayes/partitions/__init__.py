"""Unlabelled counts of types: their distributions, and the passes that serve only them.

The core knows none of this. It arrives through what any `Distribution` may provide: a `Compound` value, passes, and a
way to simulate. The pass `thin` hands back its own kind of `Marginal`.
"""
