"""The `phenosql` command."""

import signal
import sys

from . import _native


def main() -> None:
    # The command stops its own work, and Python's handler would raise afterwards.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["phenosql", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
