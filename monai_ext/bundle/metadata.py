"""What a trained bundle says about itself, in ``configs/metadata.json``."""

from pathlib import Path
from typing import Any

from monai_ext.bundle.config import Config
from monai_ext.errors import UserError
from monai_ext.storage import read_json

FORMAT_VERSION = 1
METADATA = Path("configs/metadata.json")
WEIGHTS = Path("models/model.pt")


def read_metadata(root: Path) -> dict[str, Any]:
    if not root.exists():
        raise UserError(f"{root} does not exist")
    metadata = read_json(root / METADATA) if root.is_dir() and (root / METADATA).is_file() else {}
    if "training" not in metadata:
        raise UserError(f"{root} is not a trained bundle: it needs {METADATA} and {WEIGHTS} from a finished training")
    if metadata["format_version"] > FORMAT_VERSION:
        raise UserError(f"{root} is of bundle format {metadata['format_version']}: upgrade monai-ext to open it")
    return metadata


def source_metadata(config: Config) -> dict[str, Any]:
    """Return the metadata of the bundle that is being trained from, which need not be a trained one."""
    path = config.folder / METADATA.name
    metadata = read_json(path)
    for key in ("name", "description", "intended_use", "network_data_format"):
        if key not in metadata:
            raise UserError(f"{path} has no '{key}'")
    return metadata


def stored_threshold(root: str | Path) -> float:
    """Return the threshold that did best on the bundle's validation photographs."""
    return read_metadata(Path(root))["threshold"]
