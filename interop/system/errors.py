"""Defines errors whose text is a sentence for the user, with the cause and any remedy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from maskscope.interop.system.urls import without_secrets


class MaskscopeError(Exception):
    """A failure that we can explain."""

    is_out_of_memory = False


class InputError(MaskscopeError):
    """The caller gave a bad argument or a bad file."""


class UnavailableError(MaskscopeError):
    """This machine lacks something that the job needs."""


class OwnershipError(MaskscopeError):
    """A GL or CUDA object was used on the wrong thread, or at the wrong time."""


class CudaError(MaskscopeError):
    """A CUDA call returned an error."""

    def __init__(self, call: str, status: str, code: int) -> None:
        text = f"{call} failed with {status} ({code})"
        self.is_out_of_memory = status == "CUDA_ERROR_OUT_OF_MEMORY"
        if self.is_out_of_memory:
            text = (
                f"The GPU is out of memory ({text}); close other programs that use it, or choose a "
                "smaller model or size, or the CPU"
            )
        super().__init__(f"{text}.")
        self.status = status


@dataclass(frozen=True)
class Availability:
    """The outcome of really trying something: what worked, or why it did not."""

    available: bool
    reason: str

    @classmethod
    def of(cls, attempt: Callable[[], str]) -> "Availability":
        try:
            return cls(True, attempt())
        except MaskscopeError as error:
            return cls(False, str(error))


def explain(error: BaseException, given: Iterable[str] = ()) -> str:
    """Returns a one-line message for any error, with secrets removed from URLs.

    `given` holds the URLs that the user gave; see `without_secrets`.
    """
    text = " ".join(without_secrets(str(error), given).split())
    return text if isinstance(error, MaskscopeError) else f"{type(error).__name__}: {text}"


def as_exception(error: BaseException) -> Exception:
    """Converts a `BaseException`, such as a library's `sys.exit` in a worker, to an `Exception`."""
    return error if isinstance(error, Exception) else RuntimeError(f"A worker ended: {error!r}")


def exit_code(error: BaseException) -> int:
    return 2 if isinstance(error, InputError) else 1
