"""The digits that draws lost when they were written. The reference is rounded alike, so the loss is no error."""

from typing import NamedTuple

import numpy as np

from crossbayes.ir.arrays import Array

_MOST_DIGITS = 13
"""Any more are as good as all."""
_SAMPLE = 20_000


class Rounding(NamedTuple):
    digits: int | None = None
    """Significant ones, as with `%.8g`."""
    decimals: int | None = None
    """As with `%.3f`."""
    single: bool = False
    """Whether the draws were kept as float32."""

    @classmethod
    @np.errstate(over="ignore")
    def of(cls, draws: Array) -> "Rounding":
        """The coarsest rounding that leaves the draws as they are."""
        x = np.unique(draws.ravel()[:: max(1, draws.size // _SAMPLE)])
        single = x.astype(np.float32)

        def fits(rounding: Rounding) -> bool:
            return bool(np.allclose(rounding(x), x, rtol=1e-15, atol=0))

        return cls(
            next((n for n in range(1, _MOST_DIGITS) if fits(cls(digits=n))), None),
            next((n for n in range(_MOST_DIGITS) if fits(cls(decimals=n))), None),
            len(x) > 1 and any(np.array_equal(x, form.astype(float)) for form in (single, single.astype(str))),
        )

    def step(self, x: Array) -> Array:
        """The gap between the numbers near `x` that can be written. It is 0 if nothing was lost."""
        return np.asarray(np.max([np.zeros(np.shape(x)), *self._steps(x).values()], axis=0))

    @np.errstate(all="ignore")
    def __call__(self, x: Array) -> Array:
        step = self.step(x)
        return np.where(step > 0, np.round(x / step) * step, x)

    def describe(self, x: Array) -> str:
        """The form that limits a number such as `x`."""
        steps = self._steps(x)
        return max(steps, key=lambda form: float(steps[form]))

    @np.errstate(all="ignore")
    def _steps(self, x: Array) -> dict[str, Array]:
        steps = {}
        if self.digits is not None:
            steps[f"{self.digits} significant digits"] = 10 ** (np.floor(np.log10(abs(x))) + 1 - self.digits)
        if self.decimals is not None:
            steps[f"{self.decimals} decimal places"] = np.full(np.shape(x), 10.0**-self.decimals)
        if self.single:
            steps["single precision"] = np.spacing(np.abs(x).astype(np.float32)).astype(float)
        return steps
