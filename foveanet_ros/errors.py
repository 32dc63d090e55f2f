"""Errors whose message is meant for the user: the cause, then the remedy."""

from pydantic import ValidationError


class FoveaNetError(Exception):
    """Base of every error that is shown as one message, without a traceback."""


class FrameError(FoveaNetError):
    """One frame cannot be used. The next may be fine."""


class CalibrationError(FoveaNetError):
    """A camera's lens or mount is missing, or cannot be used."""


class ModelError(FoveaNetError):
    """A model folder is missing, damaged or from a newer release."""


class BackendError(FoveaNetError):
    """The runtime could not start, build an engine or finish a frame."""


class DeviceLostError(BackendError):
    """The GPU has failed in a way that only a new process recovers from."""


def describe(error: ValidationError) -> str:
    """One line that names each wrong field, its value and what is allowed."""
    problems = []
    for problem in error.errors():
        field = ".".join(map(str, problem["loc"]))
        value = problem["input"]
        got = f" (got {value!r})" if isinstance(value, str | int | float) and field else ""
        problems.append(f"{field}: {problem['msg']}{got}".removeprefix(": "))
    return "; ".join(problems)
