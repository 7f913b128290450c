"""The limits on a document's size, and the error for a document that cannot be read."""

from ....errors import InputError

MAX_BYTES = 256 << 20
# Markup is parsed in one piece, into some tens of times its size.
MAX_MARKUP_BYTES = 32 << 20
MAX_PAGES = 2000


class UnreadableError(InputError):
    """A document cannot be read. `flag` is the reason in one word, such as `locked`, for its prediction."""

    def __init__(self, flag: str, reason: str) -> None:
        super().__init__(reason)
        self.flag = flag


def check_limit(amount: float, limit: int, unit: str) -> None:
    """Raise an `UnreadableError` if the amount is over the limit."""
    if amount > limit:
        raise UnreadableError("too_large", f"it has over {limit:,} {unit}")


def locked_error() -> UnreadableError:
    """Return the error for an encrypted document."""
    return UnreadableError("locked", "it needs a password")
