"""Notes and progress bars. Both go to stderr, which leaves stdout to the results."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return text if text.isprintable() else _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def note(message: str) -> None:
    if sys.stderr:  # where it is closed, `print` would take stdout
        print("\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(total: int, unit: str, *, show: bool = True) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar, which appears on a terminal once the work has taken a second."""
    if not (show and sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=f" {unit}", delay=1, leave=False) as bar:
        yield bar.update
