"""The exception that bad input raises, and ways to raise it."""

from collections.abc import Iterator
from contextlib import contextmanager


class EsnfaultError(ValueError):
    """Input that cannot be used. The message names the file or setting, and the cause."""


class WrongTypeError(EsnfaultError, TypeError):
    """Input of a type that cannot be used, for which scikit-learn's users expect a TypeError."""


class DivergedError(EsnfaultError):
    """Training gave values that are not finite. A search scores this as a failed candidate."""


def require(condition: object, message: str, kind: type[EsnfaultError] = EsnfaultError) -> None:
    """Raise `kind(message)` unless `condition` holds."""
    if not condition:
        raise kind(message)


def raise_together(problems: list[str], most: int = 30) -> None:
    """Raise one error that lists every problem, if there is any."""
    require(len(problems) != 1, "".join(problems))
    more = [f"and {len(problems) - most} more"] if len(problems) > most else []
    require(not problems, "\n  ".join([f"{len(problems)} problems:", *problems[:most], *more]))


@contextmanager
def concerning(subject: object) -> Iterator[None]:
    """Put the name of a file or setting in front of any error from the block that lacks it."""
    try:
        yield
    except EsnfaultError as error:
        if str(error).startswith(str(subject)):
            raise
        raise EsnfaultError(f"{subject}: {error}") from None
