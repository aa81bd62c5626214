"""A Stan program as its author wrote it."""

import json
import re
import subprocess
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from crossbayes.backends.stan.runner import Output, run, run_nuts, stream
from crossbayes.backends.stan.toolchain import executable, find_toolchain
from crossbayes.codegen.data_file import data_file
from crossbayes.errors import FitError, InputError, SpecError, UnsupportedError
from crossbayes.inference.settings import Settings
from crossbayes.programs.program import Samples, Shapes, UserProgram
from crossbayes.sampler import Chain

_ONE_DRAW = ["sample", "num_warmup=0", "num_samples=1", "adapt", "engaged=0", "algorithm=fixed_param"]
_PLACE = re.compile(r"in '([^']*)', line (\d+), column \d+(?: to (?:line \d+, )?column \d+)?")


class StanProgram(UserProgram):
    framework = "stan"

    def __init__(self, label: str, path: Path, data: Mapping[str, Any]) -> None:
        super().__init__(label)
        self._path = path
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
            raise InputError(self._explain(output))
        columns = (name.split(".") for name in output.names if re.fullmatch(r"\w+(?<!__)(\.\d+)*", name))
        return {name: tuple(map(int, place)) for name, *place in columns}

    @property
    def parameters(self) -> Shapes:
        return {name: shape for name, shape in self._shapes.items() if name in self._info["parameters"]}

    def compile(self, settings: Settings) -> None:
        self._shapes  # noqa: B018

    def sample(self, settings: Settings) -> Samples:
        shapes, start = self._shapes, self._start(settings)

        def run_chain(seed: int) -> Chain:
            try:
                output = run_nuts(self._built, self._data, seed, settings, data_file(start) if start else None)
            except FitError as error:
                raise FitError(self._with_own_places(str(error))) from error
            return output.chain({name: output.variable(name, shape) for name, shape in shapes.items()})

        return self._run_chains(run_chain, settings)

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
        placed = [line for line in lines if _PLACE.search(line)]
        message = placed[-1] if placed else " ".join(dict.fromkeys(lines))[:400] or f"exit status {output.status}"
        return f"{self.label}: {self._with_own_places(message)}"

    def _with_own_places(self, message: str) -> str:
        """The executable knows only the copy in the cache."""
        file = f"{self._path}{' with its includes written out' * bool(self._info['included_files'])}"
        return _PLACE.sub(lambda place: f"in {file}, line {place[2]}", message)
