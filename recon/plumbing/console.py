"""What both commands share: messages, progress bars and the handling of bad input."""

import atexit
import gc
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from recon.plumbing.errors import plain_cause

if TYPE_CHECKING:
    import typer

Item = TypeVar("Item")


def say(message: str) -> None:
    """Tell the user something, keeping standard output free for results."""
    print(message, file=sys.stderr, flush=True)


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, with a progress bar if standard error is a terminal. Bars may nest."""
    from tqdm import tqdm

    yield from tqdm(items, description, total, leave=False, disable=None, delay=0.5)


def run(app: "typer.Typer") -> None:
    """Run a command, turning bad input or a lack of memory or disk into one line and status 1."""
    # Searching the libraries' objects for cycles, as they load and at exit, takes half a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app()
    except Exception as error:
        if (cause := plain_cause(error)) is None:
            raise
        say(f"error: {cause}")
        sys.exit(1)
