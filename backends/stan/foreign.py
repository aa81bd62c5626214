"""A Stan program as its author wrote it."""

import json
import re
import subprocess
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from crossbayes.backends.stan.runner import Output, run, run_nuts, stream
from crossbayes.backends.stan.scratch import scratch_file
from crossbayes.backends.stan.toolchain import executable, find_toolchain
from crossbayes.codegen.data_file import data_file
from crossbayes.errors import FitError, InputError, SpecError, UnsupportedError
from crossbayes.inference.settings import Settings
from crossbayes.ir.arrays import Array
from crossbayes.programs.program import (
    OUTSIDE,
    Accuracy,
    Points,
    Reading,
    Samples,
    Shapes,
    UserProgram,
    each_point,
    stacked,
    until_none,
)
from crossbayes.sampler import Chain
from crossbayes.system.terminal import note

_ONE_DRAW = ["sample", "num_warmup=0", "num_samples=1", "adapt", "engaged=0", "algorithm=fixed_param"]
_LARGE_DATA = 100_000
"""Characters of JSON, from which on a few thousand gradients take seconds."""
_OUTSIDE = "cannot unconstrain"
_REJECTED = "Error during log_prob calculation"
_SOLVERS = re.compile(r"ode_|dae|integrate_|algebra_solver|solve_|laplace_")
_PLACE = re.compile(r"in '([^']*)', line (\d+), column \d+(?: to (?:line \d+, )?column \d+)?")


class StanProgram(UserProgram):
    framework = "stan"

    def __init__(self, label: str, path: Path, data: Mapping[str, Any]) -> None:
        super().__init__(label)
        self._path = path
        self._failure = ""
        """Why no chain can start at random, if none can."""
        self._info = json.loads(self._stanc("--info"))
        for name, declared in self._info["parameters"].items():
            if declared["type"] != "real":
                raise UnsupportedError(f"{label}: the parameter {name} is a tuple or complex, and only reals are taken")
        if not self._info["parameters"]:
            raise InputError(f"{label} has no parameters")
        # CmdStan refuses text and nulls even in entries that the program does not read.
        used = {name: data[name] for name in self._info["inputs"] if name in data}
        self._data = json.dumps(used, default=lambda value: np.asarray(value).tolist())

    @cached_property
    def _built(self) -> Path:
        if self._info["included_files"]:  # the cache goes by the text, which must therefore be whole
            return executable(self._stanc("--auto-format", "--canonicalize=includes"))
        return executable(self._path.read_text(encoding="utf-8", errors="replace"))

    @cached_property
    def _shapes(self) -> Shapes:
        """Of everything that it writes, from the last column of each."""
        output = run(self._built, self._data, [*stream(0), *_ONE_DRAW])
        if not output.names:
            return self._declared_shapes(output)
        columns = (name.split(".") for name in output.names if re.fullmatch(r"\w+(?<!__)(\.\d+)*", name))
        return {name: tuple(map(int, place)) for name, *place in columns}

    def _declared_shapes(self, failure: Output) -> Shapes:
        """Where Stan finds no point to start from, it still says what shape it expected of a value."""
        if "Initialization failed" not in failure.errors:
            raise InputError(self._explain(failure))
        self._failure = self._explain(failure)
        note(f"Stan found no point to start {self.label} from, so only its parameters are known.")
        shapes: Shapes = dict.fromkeys(self._info["parameters"], ())
        for _ in range(len(shapes) + 1):
            with scratch_file(".json", data_file({name: np.zeros(shape) for name, shape in shapes.items()})) as given:
                errors = run(self._built, self._data, ["log_prob", f"constrained_params={given.path}"], given).errors
            found = re.search(r"parameter initialization; variable name=(\w+);.*dims declared=\(([\d,]+)\)", errors)
            if not found:
                break
            shapes[found[1]] = tuple(map(int, found[2].split(",")))
        return {name: shape for name, shape in shapes.items() if all(shape)}

    @property
    def parameters(self) -> Shapes:
        return {name: shape for name, shape in self._shapes.items() if name in self._info["parameters"]}

    @property
    def derived(self) -> Shapes:
        return {name: shape for name, shape in self._shapes.items() if name not in self._info["parameters"]}

    @property
    def accuracy(self) -> Accuracy:
        solver = next(filter(_SOLVERS.match, self._info["functions"]), None)
        return Accuracy(1e-4, 1e-3, f"calls {solver}, which has a tolerance of its own") if solver else Accuracy()

    def read(self, points: Points) -> list[Reading]:
        header, *rows = self._as_csv(points)

        def first(count: int) -> Output:
            with scratch_file(".csv", "".join([header, *rows[:count]])) as given:
                method = ["log_prob", f"constrained_params={given.path}", "jacobian=0"]
                return run(self._built, self._data, method, given)

        output, last = first(len(rows)), []
        if _OUTSIDE in output.errors:  # it then evaluates none, and does not say which point is at fault
            inside, outside, output, last = 0, len(rows), Output([], np.empty((0, 1)), 0, ""), [OUTSIDE]
            while outside - inside > 1:
                if _OUTSIDE in (attempt := first(middle := (inside + outside) // 2)).errors:
                    outside = middle
                else:
                    inside, output = middle, attempt
        if _REJECTED in output.errors:
            last = [Reading(-np.inf)]
        elif output.status:
            raise InputError(self._explain(output))
        owners = np.array([name.removeprefix("g_").partition(".")[0] for name in output.names[1:]], str)
        readings = [
            Reading(row[0], without_gradient=tuple(dict.fromkeys(owners[~np.isfinite(row[1:])].tolist())))
            for row in output.table
        ]
        return until_none(readings + last)

    def keeps(self, point: Mapping[str, Array]) -> bool:
        """Stan reads only the lower triangle of a correlation's factor, and does not check the rest."""
        output = self._draw_at(point, 0)
        return not len(output.table) or all(
            np.allclose(output.variable(name, x.shape), x, rtol=1e-9, atol=1e-9) for name, x in point.items()
        )

    def derive(self, points: Points, names: Collection[str], seed: int) -> dict[str, Array]:
        found, count = {}, len(next(iter(points.values())))
        if generated := [name for name in names if name in self._info["generated quantities"]]:
            with scratch_file(".csv", "".join(self._as_csv(points))) as given:
                method = [*stream(seed), "generate_quantities", f"fitted_params={given.path}"]
                output = self._with_rows(run(self._built, self._data, method, given), count)
            found = {name: output.variable(name, self._shapes[name]) for name in generated}

        def transformed(point: Points) -> dict[str, Array]:
            """Only `sample` writes the transformed parameters."""
            output = self._with_rows(self._draw_at(point, seed), 1)
            return {name: output.variable(name, self._shapes[name])[0] for name in names if name not in found}

        return found | (stacked(map(transformed, each_point(points))) if len(found) < len(names) else {})

    def typical_points(self, count: int, seed: int) -> Points:
        warmup, depth = (150, 5) if len(self._data) < _LARGE_DATA else (60, 3)
        found = self.sample(Settings(chains=1, warmup=warmup, draws=count, seed=seed, max_tree_depth=depth, jobs=1))
        return {name: found.values[name][0] for name in self.parameters}

    def compile(self, settings: Settings) -> None:
        self._shapes  # noqa: B018

    def sample(self, settings: Settings) -> Samples:
        shapes, start = self._shapes, self._start(settings)
        if self._failure and not start:
            raise FitError(self._failure)

        def run_chain(seed: int) -> Chain:
            try:
                output = run_nuts(self._built, self._data, seed, settings, data_file(start) if start else None)
            except FitError as error:
                raise FitError(self._with_own_places(str(error))) from error
            return output.chain({name: output.variable(name, shape) for name, shape in shapes.items()})

        return self._run_chains(run_chain, settings)

    def _as_csv(self, points: Points) -> list[str]:
        """Lines as CmdStan writes them, with the first index fastest."""
        header = [
            ".".join([name, *(str(index + 1) for index in reversed(place))])
            for name, shape in self.parameters.items()
            for place in np.ndindex(shape[::-1])
        ]
        table = np.hstack([points[name].reshape(len(points[name]), -1, order="F") for name in self.parameters])
        return [",".join(map(str, row)) + "\n" for row in (header, *table.tolist())]

    def _draw_at(self, point: Mapping[str, Array], seed: int) -> Output:
        with scratch_file(".json", data_file(point)) as given:
            return run(self._built, self._data, [*stream(seed), f"init={given.path}", *_ONE_DRAW], given)

    def _with_rows(self, output: Output, count: int) -> Output:
        if output.status or len(output.table) < count:
            raise FitError(self._explain(output))
        return output

    def _stanc(self, *options: str) -> str:
        compiler = find_toolchain().cmdstan / "bin" / "stanc"
        command = [str(compiler), *options, f"--include-paths={self._path.parent}", "--", str(self._path)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            place = _PLACE.search(done.stderr)
            message = re.split(r"(?m)^\s*-{20,}$", done.stderr)[-1]  # it follows an excerpt, between two rules
            where = f"{place[1]}, line {place[2]}" if place else self.label
            raise SpecError(f"{where}: {' '.join(message.split())[:400]}")
        return done.stdout

    def _explain(self, output: Output) -> str:
        """Stan's own error, which a failed initialisation repeats for each attempt."""
        lines = [" ".join(line.split()) for line in output.errors.splitlines() if line.strip()]
        placed = [line.strip() for line in (*output.log.splitlines(), *lines) if _PLACE.search(line)]
        message = placed[-1] if placed else " ".join(dict.fromkeys(lines))[:400] or f"exit status {output.status}"
        return f"{self.label}: {self._with_own_places(message)}"

    def _with_own_places(self, message: str) -> str:
        """The executable knows only the copy in the cache."""
        file = f"{self._path}{' with its includes written out' * bool(self._info['included_files'])}"
        return _PLACE.sub(lambda place: f"in {file}, line {place[2]}", message)
