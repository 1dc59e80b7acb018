"""The same as `fpt train`."""

import sys

from fpt_cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
