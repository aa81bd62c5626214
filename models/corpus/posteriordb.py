"""Reading a copy of posteriordb (Magnusson et al.), in its own layout."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from crossbayes.errors import InputError
from crossbayes.ir.arrays import Array
from crossbayes.models.corpus.entry import Data, Draws


class PosteriorDatabase:
    """`folder` is the repository, or the `posterior_database` inside it."""

    def __init__(self, folder: str | Path) -> None:
        folder = Path(folder).expanduser()
        self.root = folder if (folder / "posteriors").is_dir() else folder / "posterior_database"
        if not (self.root / "posteriors").is_dir():
            raise InputError(f"{folder} is not a copy of posteriordb: it has no folder posterior_database/posteriors")

    def data(self, posterior: str) -> Data:
        """As the published program takes them, with lists as NumPy arrays."""
        entries = self._read(f"data/data/{self._about(posterior)['data_name']}.json.zip")
        return {name: np.array(value) if isinstance(value, list) else value for name, value in entries.items()}

    def reference_draws(self, posterior: str) -> Draws | None:
        """Numbers and vectors by name, each of shape (chain, draw, ...), or None for a posterior that has none."""
        if not (reference := self._about(posterior).get("reference_posterior_name")):
            return None
        chains = self._read(f"reference_posteriors/draws/draws/{reference}.json.zip")
        draws, vectors = {}, defaultdict[str, dict[int, Array]](dict)
        for column in chains[0]:
            values = np.array([chain[column] for chain in chains], dtype=float)
            name, _, place = column.removesuffix("]").partition("[")
            if place:
                vectors[name][int(place)] = values
            else:
                draws[name] = values
        return draws | {name: np.stack([xs[i] for i in sorted(xs)], axis=-1) for name, xs in vectors.items()}

    def stan_program(self, posterior: str) -> Path:
        path = self.root / "models" / "stan" / f"{self._about(posterior)['model_name']}.stan"
        if not path.is_file():
            raise InputError(f"this copy of posteriordb lacks the Stan program of {posterior}: there is no {path}")
        return path

    def _about(self, posterior: str) -> Any:
        return self._read(f"posteriors/{posterior}.json")

    def _read(self, name: str) -> Any:
        path = self.root / name
        try:
            if path.suffix != ".zip":
                return json.loads(path.read_bytes())
            with ZipFile(path) as archive:
                return json.loads(archive.read(path.stem))
        except (OSError, BadZipFile, KeyError, ValueError) as error:
            raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
