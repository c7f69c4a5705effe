"""Opening the models that a user names: in ONNX Runtime where that is possible, and else in PyTorch."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from monai_ext.analysis import Pipeline
from monai_ext.errors import UserError
from monai_ext.model.base import Model
from monai_ext.model.bundle_folder import ONNX, locate, method_digest, read_metadata, shipped_bundles
from monai_ext.model.chain import chain_members
from monai_ext.model.declared import declared_targets
from monai_ext.model.onnx_file import open_onnx
from monai_ext.targets import VESSELS

# The shipped models of a pipeline, in the order in which they run, with their targets.
SHIPPED = {
    "fundus_vessels": {"vessels"},
    "disc_fovea": {"disc", "fovea"},
    "artery_vein": {"artery", "vein"},
    "photo_quality": {"quality"},
}


def load_model(
    model: str | Path | None = None,
    *,
    device: str = "cpu",
    tta: bool = False,
    threads: int = 0,
    trust_code: bool = False,
) -> Model:
    """Open a shipped bundle by name, a trained or exported bundle's folder, or an exported ONNX file.

    The default is the shipped ``fundus_vessels``. An exported chain stands for its vessel model.
    On a CPU a bundle runs from its ONNX file, if it has one that is up to date. Otherwise its configs run in PyTorch.

    Args:
        device: ``cpu``, ``cuda`` or ``cuda:N``.
        tta: Average four mirror images of each photograph, which takes four times as long.
        threads: How many work on one photograph in ONNX Runtime; 0 means one for each core.
        trust_code: Run a bundle even if its config names code beyond our, MONAI's and torch's networks and transforms.
    """
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise UserError(f"device must be cpu, cuda or cuda:N, not {device!r}")
    path = locate(model)
    path = next(iter(chain_members(path)), path)
    if path.is_file():
        if path.suffix.lower() != ".onnx":
            raise UserError(f"{path} is not a model: give a bundle's folder, or an exported .onnx file")
        return open_onnx(path, device, tta, threads)
    if device == "cpu" and (path / ONNX).is_file():
        exported = open_onnx(path / ONNX, device, tta, threads)
        if exported.method_digest == method_digest(path):
            # A user may have named the bundle since.
            metadata = read_metadata(path)
            exported.name, exported.version = metadata["name"], metadata["version"]
            return exported
    method_digest(path)  # Refuses what is no bundle, before the slow import.
    from monai_ext.bundle.from_config import described_if_possible
    from monai_ext.bundle.torch_model import TorchModel

    return described_if_possible(TorchModel(path, device, tta, trust_code=trust_code))


def load_pipeline(
    *models: str | Path | Model,
    masks_only: bool = False,
    device: str = "cpu",
    tta: bool = False,
    threads: int = 0,
    trust_code: bool = False,
) -> Pipeline:
    """Open the models of ``vessels segment``. The other options are those of ``load_model``.

    Args:
        models: Each replaces the shipped model for the targets that it has, and adds any others. An exported
            chain takes the place of all the shipped models.
        masks_only: Leave out the measurements, and every shipped model but the one for the vessels.
    """
    load = partial(load_model, device=device, tta=tta, threads=threads, trust_code=trust_code)
    chains = chains_among(models)
    single = (model for model in models if isinstance(model, Model) or locate(model) not in chains)
    given = [model if isinstance(model, Model) else load(model) for model in single]
    owners: dict[str, Model] = {}
    for model in given:
        for target in model.targets:
            if (first := owners.setdefault(target.name, model)) is not model:
                raise UserError(f"both {first.name} and {model.name} have the target '{target.name}': give only one")
    ordered: list[Model] = []
    for path, targets in list(standard_models(chains).items())[: 1 if masks_only else None]:
        ordered += [owners[target] for target in sorted(targets & owners.keys())]
        # The others are small. On a GPU their many short calls would hold the interpreter lock, which is scarcer.
        place = device if VESSELS.name in targets else "cpu"
        ordered += [] if targets <= owners.keys() else [load(path, device=place)]
    return Pipeline(list(dict.fromkeys([*ordered, *given])), measures=not masks_only)


def chains_among(models: Iterable[str | Path | Model]) -> list[Path]:
    """Return the folders of those that are exported chains."""
    paths = (locate(model) for model in models if not isinstance(model, Model))
    return [path for path in dict.fromkeys(paths) if chain_members(path)]


def standard_models(chains: Sequence[Path] = ()) -> dict[Path, set[str]]:
    """Return the folders and targets of the models that run unless they are replaced: a chain's, or the shipped."""
    if len(chains) > 1:
        raise UserError(f"both {chains[0]} and {chains[1]} are whole chains: give only one")
    if not chains:
        # By its path, since a folder of that name in the working directory would stand for it.
        shipped = shipped_bundles()
        return {shipped[name]: targets for name, targets in SHIPPED.items()}
    known = set().union(*SHIPPED.values())
    members = {path: {target.name for target in declared_targets(path)[0]} for path in chain_members(chains[0])}
    return {path: targets & known or targets for path, targets in members.items()}
