"""`python -m tmi_xr` is the `tmi` command."""

import sys

from tmi_xr._cli import main

if __name__ == "__main__":
    sys.exit(main())
