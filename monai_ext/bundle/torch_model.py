"""A bundle that segments single photographs by its own inference config, in PyTorch."""

from pathlib import Path

import numpy as np
import torch

from monai_ext.bundle.config import usable_device
from monai_ext.bundle.trained import TrainedModel
from monai_ext.errors import UserError, reason
from monai_ext.model.base import Model
from monai_ext.model.batching import Batched
from monai_ext.model.bundle_folder import INFERENCE, method_digest, weights_digest
from monai_ext.model.prediction import Prediction
from monai_ext.model.preparation import Scene
from monai_ext.transforms.keys import FOV, IMAGE, PRED, SCENE


class TorchModel(Model):
    """A model that runs a trained bundle in PyTorch, with the transforms and inferer of its inference config."""

    def __init__(self, root: Path, device: str = "cpu", tta: bool = False, *, trust_code: bool = False) -> None:
        try:
            self.trained = trained = TrainedModel(root, usable_device(device), trust_code=trust_code)
            self.preprocessing, self.postprocessing = trained.preprocessing, trained.postprocessing
            self.inferer = trained.config["inferer"]
        except UserError:
            raise
        except Exception as error:
            raise UserError(f"cannot use {root / INFERENCE}: {reason(error)}") from error
        name, version, demo = (trained.metadata[key] for key in ("name", "version", "demo"))
        network = self._infer if device == "cpu" else Batched(self._infer)
        super().__init__(name, version, demo, weights_digest(root), method_digest(root), trained.targets, network, tta)

    @torch.inference_mode()
    def _infer(self, images: np.ndarray) -> np.ndarray:
        return self.inferer(torch.from_numpy(images).to(self.trained.device), self.trained.network).cpu().numpy()

    def _predict(self, scene: Scene) -> Prediction:
        given = {} if scene.field_of_view is None else {FOV: scene.field_of_view}
        sample = self.preprocessing({IMAGE: scene.photograph, SCENE: scene, **given})
        logits = self._logits(np.ascontiguousarray(sample[IMAGE].numpy()[None], np.float32))
        return self.trained.finish(sample | {PRED: torch.from_numpy(logits[0])})[1]
