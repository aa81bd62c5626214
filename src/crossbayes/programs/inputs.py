"""The data that several programs share, read once."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from crossbayes.errors import InputError
from crossbayes.inference.loading import Given, read_json
from crossbayes.inference.tables import read_data
from crossbayes.language import Spec
from crossbayes.reading import Sheet, read_sheet


class Inputs:
    """Values by name, a DataFrame, or the path of a JSON object or of a table."""

    def __init__(self, data: "Given | None") -> None:
        self._given: Mapping[str, Any] | Sheet
        if data is None or (hasattr(data, "keys") and not hasattr(data, "columns")):
            self._given = dict(cast(Mapping[str, Any], data or {}))
        elif isinstance(data, str | os.PathLike) and (values := read_json(Path(data))) is not None:
            self._given = values
        else:
            self._given = read_sheet(data)

    @cached_property
    def by_name(self) -> Mapping[str, Any]:
        """A table gives each of its columns: whole numbers, other numbers with NaN where a cell is empty, or text."""
        if not isinstance(table := self._given, Sheet):
            return table
        return {str(name): _column(table.select(slice(1, None), [place])) for place, name in enumerate(table.cells[0])}

    def for_spec(self, spec: Spec) -> Mapping[str, Any]:
        return read_data(spec, self._given) if isinstance(self._given, Sheet) else self._given


def _column(cells: Sheet) -> Any:
    try:
        values = cells.numbers(blanks=True)[:, 0]
    except InputError:
        return cells.cells[:, 0].astype(str)
    return values.astype(int) if np.all((abs(values) < 2**53) & (values == np.round(values))) else values
