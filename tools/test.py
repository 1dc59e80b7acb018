"""The same as `fpt test`."""

import sys

from fpt_cli.main import main

if __name__ == "__main__":
    main(["test", *sys.argv[1:]])
