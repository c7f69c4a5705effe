"""Running an ONNX file in ONNX Runtime."""

from functools import cache

import numpy as np
import onnxruntime

from monai_ext.errors import UserError
from monai_ext.model.base import gpu_fault
from monai_ext.system.parallel import cores

_CUDA = "CUDAExecutionProvider"


def has_cuda() -> bool:
    """Return whether this is the build of ONNX Runtime for CUDA."""
    return _CUDA in onnxruntime.get_available_providers()


@cache
def _register_shared_arena() -> None:
    """An arena never shrinks. With one for each network, each would in time grow to serve all threads at once."""
    kinds = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    onnxruntime.create_and_register_allocator(onnxruntime.OrtMemoryInfo("Cpu", *kinds), None)


class RuntimeNetwork:
    """An exported network that maps (batch, channels, rows, columns) to logits.

    Args:
        device: ``cpu``, ``cuda`` or ``cuda:N``.
        threads: How many work on each photograph; 0 means one for each core.

    Attributes:
        entries: The file's ``metadata_props``.
    """

    def __init__(self, content: bytes, device: str, threads: int) -> None:
        kind, _, index = device.partition(":")
        self._on_gpu = kind == "cuda"
        if self._on_gpu:
            # Unless torch has been imported, it does not find the CUDA and cuDNN libraries that pip installs.
            onnxruntime.preload_dlls()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or cores()
        options.log_severity_level = 4
        # Spinning threads would take the cores from decoding and writing.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # A plan is kept for each size of input, so memory would grow with a cohort.
        options.enable_mem_pattern = False
        _register_shared_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
        provider = (_CUDA, {"device_id": int(index or 0)}) if self._on_gpu else "CPUExecutionProvider"
        self._session = onnxruntime.InferenceSession(content, options, [provider], enable_fallback=False)
        if self._on_gpu and _CUDA not in self._session.get_providers():
            raise UserError(f"ONNX Runtime cannot use the device {device} on this machine")
        self.entries: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, images: np.ndarray) -> np.ndarray:
        try:
            return self._session.run(None, {"image": images})[0]
        except Exception as error:
            # The one fault of a GPU whose message does not name CUDA.
            if self._on_gpu and "Failed to allocate memory" in str(error):
                raise gpu_fault(error) from None
            raise
