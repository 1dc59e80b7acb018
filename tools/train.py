"""The same as `fpt train`."""

import sys

from fpt_mmdet.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
