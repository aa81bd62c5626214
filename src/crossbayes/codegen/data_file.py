"""The data of a generated program."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from crossbayes.ir.arrays import Array


def data_file(data: Mapping[str, Array]) -> str:
    """JSON that both Python and CmdStan read, with one input to a line."""
    texts = (_as_json(value.tobytes(), value.dtype, value.shape) for value in data.values())
    return "{\n" + ",\n".join(f'"{name}": {text}' for name, text in zip(data, texts, strict=True)) + "\n}\n"


@lru_cache(maxsize=64)
def _as_json(content: bytes, dtype: Any, shape: tuple[int, ...]) -> str:
    """Printing floats is slow, and the fits of a sweep share their large arrays."""
    return json.dumps(np.frombuffer(content, dtype).reshape(shape).tolist())
