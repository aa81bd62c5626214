"""Identifiers for a plain program, which has only its own language's words to avoid."""

from collections.abc import Callable, Iterable

from crossbayes.codegen.names import Names


class OwnNames(Names):
    """Keeps each of the spec's `names` that the language `allows`. `own` says what each has become."""

    def __init__(self, names: Iterable[str], allows: Callable[[str], bool], taken: Iterable[str] = ()) -> None:
        names, taken = list(names), set(taken)
        kept = {name for name in names if allows(name) and name not in taken}
        super().__init__(kept | taken)
        self._allows = allows
        self.own = {name: name if name in kept else self.claim(name) for name in names}

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def claim(self, wanted: str) -> str:
        name = super().claim(wanted)
        return name if self._allows(name) else self.claim(wanted)
