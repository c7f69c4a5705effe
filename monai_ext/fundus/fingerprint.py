"""A perceptual hash that knows a photograph again after it has been rescaled or saved in another format."""

from collections.abc import Iterable

import cv2
import numpy as np

# Of 256 bits. See docs/data.md for the distances measured between copies and between different photographs.
_MAX_DIFFERING_BITS = 64


def fingerprint(photograph: np.ndarray) -> str:
    """Return 64 hex digits: the signs of the middle frequencies in the central half of the green channel."""
    height, width = photograph.shape[:2]
    centre = photograph[height // 4 : height - height // 4, width // 4 : width - width // 4, 1]
    small = cv2.resize(centre.astype(np.float32), (64, 64), interpolation=cv2.INTER_AREA)
    # Shading and the optic disc look alike in most eyes, so keep the detail alone and limit its swing.
    detail = small - cv2.GaussianBlur(small, (0, 0), 2)
    limit = 2 * np.median(np.abs(detail)) + 1e-6
    return np.packbits(cv2.dct(np.clip(detail, -limit, limit))[6:22, 6:22] > 0).tobytes().hex()


class Fingerprints:
    """Fingerprints that can be searched for near matches."""

    def __init__(self, fingerprints: Iterable[str]) -> None:
        self._bits = np.frombuffer(bytes.fromhex("".join(fingerprints)), np.uint64).reshape(-1, 4)

    def matches(self, wanted: str) -> list[int]:
        differing = np.bitwise_count(self._bits ^ np.frombuffer(bytes.fromhex(wanted), np.uint64)).sum(axis=1)
        return np.flatnonzero(differing <= _MAX_DIFFERING_BITS).tolist()

    def __contains__(self, wanted: str) -> bool:
        return bool(self.matches(wanted))
