"""The one exception that bad input raises."""


class EsnfaultError(ValueError):
    """Input that cannot be used. The message names the file or setting, and the cause."""


def require(condition: object, message: str) -> None:
    """Raise `EsnfaultError(message)` unless `condition` holds."""
    if not condition:
        raise EsnfaultError(message)
