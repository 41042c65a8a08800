"""`python -m doa_ros` is the `doa` program."""

import sys

from doa_ros.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
