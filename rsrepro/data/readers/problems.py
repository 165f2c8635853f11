"""Readers stop at the first problem. Under `collecting` they note it and read on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from rsrepro.errors import InputError


@dataclass
class Problems:
    """`errors` stop a set from being used. `warnings` do not."""

    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def harmless(self) -> Problems:
        """For files that nothing uses: their errors are only warnings."""
        return Problems(self.warnings, self.warnings)


_COLLECTED: ContextVar[Problems | None] = ContextVar("problems", default=None)


@contextmanager
def collecting(problems: Problems) -> Iterator[None]:
    with _COLLECTED.set(problems):
        yield


def collected() -> Problems | None:
    return _COLLECTED.get()


def warn(message: str) -> None:
    if problems := collected():
        problems.warnings.append(message)


class _OneOfMany:
    """Goes around the reading of one row or file. A class, since it is entered for every row."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> bool:
        if isinstance(error, InputError | OSError) and (problems := collected()):
            problems.errors.append(str(error))
            return True
        return False


one_of_many = _OneOfMany()
