"""The `phenosql` command."""

import signal
import sys

from . import _native


def main() -> None:
    # The command handles Ctrl-C itself. Python's handler would raise KeyboardInterrupt after it had returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["phenosql", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
