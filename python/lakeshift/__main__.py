"""The `lakeshift` command, which runs in the same native module as the library."""

import signal
import sys

from ._native import run_command


def main() -> None:
    """Run the command with this process's arguments, and exit with its status."""
    # The command handles Ctrl-C itself. Python's handler would add a traceback afterwards.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_command(["lakeshift", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
