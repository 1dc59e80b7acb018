"""The same as `fpt predict`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # this checkout, installed or not
    from fpt_cli.main import main

    main(["predict", *sys.argv[1:]])
