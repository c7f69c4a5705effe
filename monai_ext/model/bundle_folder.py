"""A bundle's files, as far as they can be read without running its configs."""

import hashlib
import json
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from monai_ext.errors import UserError
from monai_ext.model.naming import RELEASED_WEIGHTS, as_own, as_replaced, is_own_name, own_name
from monai_ext.outputs.keeper import Keeper, is_empty
from monai_ext.system.file_names import is_system_file
from monai_ext.system.privacy import without_paths
from monai_ext.system.storage import file_digest, files_under, read_json, stamp_of, write_bytes

# Version 1 holds one vessel mask from the photograph alone, and is written whenever it suffices.
FORMAT_VERSION = 2
METADATA = Path("configs/metadata.json")
INFERENCE = Path("configs/inference.json")
WEIGHTS = Path("models/model.pt")
ONNX = Path("models/model.onnx")
TORCHSCRIPT = Path("models/model.ts")
# Holds TARGET/model.onnx for each input that comes from a model that is not shipped.
INPUTS = Path("models/inputs")
CARD = Path("docs/README.md")
CHECKSUMS = "SHA256SUMS"
# They say how MONAI starts a command, and are no part of the method.
STARTING_IDS = ("run", "save_execute_config")
DEFAULT_BUNDLE = "fundus_vessels"


def shipped_bundles() -> dict[str, Path]:
    """They lie inside the package in a wheel, and beside it in a checkout. A registered model's code has none."""
    package = Path(__file__).absolute().parents[1]
    home = package / "bundles" if (package / "bundles").is_dir() else package.parent / "bundles"
    return {path.name: path for path in sorted(home.glob("*")) if (path / METADATA).is_file()}


def locate(model: str | Path | None) -> Path:
    """Return a model's path. A shipped bundle's name stands for it, unless a bundle of that name lies here."""
    shipped = shipped_bundles()
    if model is None:
        return shipped[DEFAULT_BUNDLE]
    path = Path(model).expanduser().absolute()
    if str(model) in shipped and not (path / METADATA).exists():
        return shipped[str(model)]
    if not path.exists():
        raise UserError(f"{model} does not exist, and is none of the shipped bundles {', '.join(shipped)}")
    return path


def copy_shipped(name: str, folder: Path) -> None:
    if (source := shipped_bundles().get(name.lower().replace("-", "_"))) is None:
        raise UserError(f"{name} is none of the shipped bundles {', '.join(shipped_bundles())}")
    if not is_empty(folder):
        raise UserError(f"{folder} already exists and is not empty: choose another folder")
    with Keeper.open(folder, checksums={}) as keeper:
        # The bytes alone: an installed package may be read-only.
        for file in files_under(source):
            write_bytes(keeper.incoming / file, (source / file).read_bytes())
        keeper.put_all(lambda _: False)


def weights_digest(root: Path) -> str:
    """Return the SHA-256 of a bundle's weights. Opening a model asks for it several times."""
    return _digest_at(root.absolute() / WEIGHTS, stamp_of(root / WEIGHTS))


@lru_cache
def _digest_at(path: Path, _stamp: str) -> str:
    return file_digest(path)


def borrows_name(name: str, weights_sha256: str) -> bool:
    """Return whether a name belongs to other weights than these."""
    if is_own_name(name):
        return not name.endswith(weights_sha256[:8])
    if (shipped := shipped_bundles().get(name)) is None or weights_sha256 in RELEASED_WEIGHTS.get(name, ()):
        return False
    return not (shipped / WEIGHTS).is_file() or weights_sha256 != weights_digest(shipped)


def named_metadata(metadata: dict[str, Any], weights_sha256: str, name: str | None = None) -> dict[str, Any]:
    """Return the metadata of a user's training, under ``name``, or else under one that belongs to no other weights."""
    if name in shipped_bundles():
        return metadata | {"name": name}
    if not name and borrows_name(metadata["name"], weights_sha256):
        name = own_name(metadata["training"]["network"], weights_sha256)
    return as_own(metadata, name or metadata["name"], _shipped_metadata())


def _shipped_metadata() -> list[dict[str, Any]]:
    return [read_json(root / METADATA) for root in shipped_bundles().values()]


def read_metadata(root: Path) -> dict[str, Any]:
    """Return a trained bundle's metadata, without absolute paths, and under a name that is true of its weights."""
    metadata = _stored_metadata(root)
    if borrows_name(metadata["name"], weights := weights_digest(root)):
        is_copy = any(metadata["training"] == shipped.get("training") for shipped in _shipped_metadata())
        # Otherwise version 0.1.0 wrote it, which kept the name of the bundle that it trained from.
        rename = as_replaced if is_copy or is_own_name(metadata["name"]) else named_metadata
        metadata = rename(metadata, weights)
    return without_paths(metadata)


def _stored_metadata(root: Path) -> dict[str, Any]:
    if not root.exists():
        raise UserError(f"{root} does not exist")
    metadata = read_json(root / METADATA) if root.is_dir() and (root / METADATA).is_file() else {}
    if not isinstance(metadata, dict) or not {"name", "training", "format_version", "threshold"} <= metadata.keys():
        raise UserError(f"{root} is not a trained bundle: it needs {METADATA} and {WEIGHTS} from a finished training")
    if metadata["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise UserError(f"{root} is of bundle format {metadata['format_version']!r}: upgrade monai-ext to open it")
    return metadata


def scripts(root: Path) -> list[Path]:
    """Return the bundle's own Python files, which its configs may name as ``scripts.MODULE``."""
    return _in_order(root.glob("scripts/**/*.py"))


def input_files(root: Path) -> list[Path]:
    """Return the bundle's copies of the models whose output it takes."""
    return _in_order((root / INPUTS).rglob("*.onnx"))


def _in_order(files: Iterable[Path]) -> list[Path]:
    """Return the same list on every system: Windows sorts paths in any case, and macOS adds files to a USB stick."""
    return sorted((file for file in files if not is_system_file(file.name)), key=lambda file: file.parts)


def script_digests(root: Path) -> dict[str, str]:
    return {script.relative_to(root).as_posix(): file_digest(script) for script in scripts(root)}


def listed_checksums(root: Path) -> dict[str, str]:
    """Return each file's checksum as an export lists it; none for a folder that is no export."""
    text = (root / CHECKSUMS).read_text("utf-8", "replace") if (root / CHECKSUMS).is_file() else ""
    return {name: digest for digest, name in re.findall(r"^([0-9a-f]{64})  (.+)$", text, re.MULTILINE)}


def method_config(path: Path) -> dict[str, Any]:
    """Return a config file's settings, but for those that decide no result."""
    return {key: value for key, value in read_json(path).items() if key not in STARTING_IDS}


def method_digest(root: Path) -> str:
    """Return a digest of all that decides a bundle's results: weights, config, threshold, scripts and inputs."""
    threshold = _stored_metadata(root)["threshold"]
    parts = map(file_digest, scripts(root) + input_files(root))
    method = [weights_digest(root), method_config(root / INFERENCE), threshold, *parts]
    return hashlib.sha256(json.dumps(method, sort_keys=True).encode()).hexdigest()
