"""`python -m tmi_xr` is the `tmi` command."""

import sys

from _tmi_cli import main

if __name__ == "__main__":
    sys.exit(main())
