"""Fault: MMEngine cannot load weights from Hugging Face. This adds `hf://OWNER/NAME`."""

from typing import Any

from mmengine.runner.checkpoint import CheckpointLoader

from ..errors import UsageError
from .safe_loading import load_from_local

SCHEME = "hf://"


def load_from_huggingface(filename: str, map_location: Any = None) -> dict[str, Any]:
    """Load `hf://OWNER/NAME`, meaning its model.safetensors, or `hf://OWNER/NAME/FILE`."""
    from huggingface_hub import errors, hf_hub_download  # slow to import, and seldom needed

    owner, _, rest = filename.removeprefix(SCHEME).partition("/")
    name, _, file = rest.partition("/")
    if not owner or not name:
        raise UsageError(f"{filename} must have the form hf://OWNER/NAME or hf://OWNER/NAME/FILE.")
    try:
        path = hf_hub_download(f"{owner}/{name}", file or "model.safetensors")
    except (OSError, errors.EntryNotFoundError, errors.HFValidationError) as error:
        raise UsageError(
            f"Could not fetch {filename} from Hugging Face. Check the name and the connection, or"
            f" give the path of a downloaded file instead. ({str(error).strip().splitlines()[0]})"
        ) from error
    return load_from_local(path, map_location)


def install() -> None:
    CheckpointLoader.register_scheme(SCHEME, load_from_huggingface, force=True)
