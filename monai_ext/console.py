"""Messages for people."""

import os

from rich.console import Console

# Under torchrun, one rank speaks for all.
console = Console(markup=False, highlight=False, emoji=False, quiet=os.environ.get("RANK", "0") != "0")


def say(message: str) -> None:
    console.print(message, soft_wrap=True)
