"""The errors that `lrd` raises for bad input."""


class LrdError(ValueError):
    """Input that cannot be used. It is a `ValueError`, and its message names the cause."""


class SingularCovarianceError(LrdError):
    """The covariance has no inverse, so the distribution has no density."""


def require_count(name: str, value: object, minimum: int = 0, maximum: int | None = None) -> None:
    """Refuse anything but a whole number within the bounds."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < minimum:
        raise LrdError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
    if maximum is not None and value.__index__() > maximum:
        raise LrdError(f"{name} can be at most {maximum:,}, not {value.__index__():,}")


def require_dropout_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise LrdError(f"the dropout rate lies between 0 and 1, not {rate}")
