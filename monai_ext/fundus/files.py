"""Reading photographs and masks, and writing pictures. Arrays are (rows, columns[, RGB])."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from monai_ext.errors import UserError
from monai_ext.storage import atomic_file

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm", ".webp", ".jp2", ".nii"}
)
MAX_PIXELS = 80_000_000
_MAX_CLASS = 7
_DEEP_GREY_MODES = ("I", "I;16", "I;16B", "I;16L", "F")


def _without_gz(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def stem(path: Path) -> str:
    """Return the name without its suffix. ``.ppm.gz`` and ``.nii.gz`` count as one suffix."""
    return _without_gz(path).stem


def is_picture(path: Path) -> bool:
    return _without_gz(path).suffix.lower() in SUFFIXES and not path.name.startswith(".")


def pictures_under(folder: Path) -> list[Path]:
    """List a folder's pictures at any depth, following links and passing over hidden folders."""
    found: list[Path] = []

    def visit(current: Path, ancestors: frozenset[Path]) -> None:
        for path in sorted(current.iterdir()):
            if not path.is_dir():
                found.extend([path] if is_picture(path) else [])
            elif not path.name.startswith(".") and path.resolve() not in ancestors:
                visit(path, ancestors | {path.resolve()})

    visit(folder, frozenset({folder.resolve()}))
    return found


def read_photograph(path: Path) -> np.ndarray:
    """Return 8-bit RGB, turned as its EXIF tag says. Deeper data is scaled by its own range."""
    pixels = _decode(path)
    if pixels.dtype != np.uint8:
        pixels = _to_bytes(pixels)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def read_mask(path: Path) -> np.ndarray:
    """Return a boolean mask from 0/1, 0/255, palette, colour or JPEG data, cut at the middle of its range."""
    grey = read_grey(path)
    low, high = float(grey.min()), float(grey.max())
    if low == high:
        return np.full(grey.shape, low == 1 or low > 127)
    if low == 0 and 1 < high <= _MAX_CLASS and grey.dtype.kind != "f":
        # Class numbers, such as 1 for arteries and 2 for veins.
        return grey > 0
    return grey > (low + high) / 2


def read_grey(path: Path) -> np.ndarray:
    """Return one channel, the brightest at each pixel, with the file's own values."""
    pixels = _decode(path)
    return pixels if pixels.ndim == 2 else np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])


def write_png(path: Path, pixels: np.ndarray) -> None:
    """Write RGB or grey pixels. A boolean mask becomes 0 and 255."""
    if pixels.dtype == bool:
        pixels = pixels.view(np.uint8) * np.uint8(255)
    _, encoded = cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels)
    with atomic_file(path) as file:
        file.write(encoded)


def _to_bytes(pixels: np.ndarray) -> np.ndarray:
    peak = float(pixels.max())
    if pixels.dtype.kind == "f" and peak <= 1:
        full_scale = 1.0
    else:
        # The data's range, not the container's: 12-bit cameras write 16-bit files.
        full_scale = next((2.0**bits - 1 for bits in (8, 10, 12, 14, 16) if peak < 2**bits), peak)
    return np.rint(np.clip(pixels.astype(np.float32) * (255 / full_scale), 0, 255)).astype(np.uint8)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise UserError(f"cannot read {path}: it is not a picture in a known format") from error
    except (OSError, ValueError, EOFError, SyntaxError, zlib.error, cv2.error, Image.DecompressionBombError) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _decode(path: Path) -> np.ndarray:
    with _naming(path):
        if _without_gz(path).suffix.lower() == ".nii":
            return _decode_nifti(path)
        content = path.read_bytes()
        return _decode_picture(gzip.decompress(content) if path.suffix.lower() == ".gz" else content)


def _refuse_if_huge(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width}×{height} is over the limit of {MAX_PIXELS // 10**6} megapixels")


def _decode_picture(content: bytes) -> np.ndarray:
    with Image.open(io.BytesIO(content)) as image:
        _refuse_if_huge(*image.size)
        if image.mode in ("RGB", "RGBA") and _has_deep_colour(image):
            # Pillow would keep the high byte alone. OpenCV applies the EXIF turn itself.
            deep = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
            if deep is None:
                raise ValueError("the file is damaged")
            return cv2.cvtColor(deep, cv2.COLOR_BGR2RGB)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode in ("RGB", "L", *_DEEP_GREY_MODES):
            return np.array(image)
        return np.array(image.convert("L" if image.mode in ("1", "LA") else "RGB"))


def _has_deep_colour(image: Image.Image) -> bool:
    if image.format == "TIFF":
        return int(np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 8))) > 8
    arguments = next((tile.args for tile in getattr(image, "tile", ())), None)
    if image.format == "PPM":
        return isinstance(arguments, tuple) and isinstance(arguments[-1], int) and arguments[-1] > 255
    return image.format == "PNG" and ";16" in str(arguments)


def _decode_nifti(path: Path) -> np.ndarray:
    """NIfTI's first axis is x, so it is a picture's columns, as ITK and MONAI convert them."""
    import nibabel  # Slow to import, and most users have no NIfTI.

    try:
        volume = nibabel.load(path)
    except nibabel.filebasedimages.ImageFileError as error:
        raise ValueError("it is not a NIfTI file") from error
    shape = [size for size in volume.shape if size > 1]
    if len(shape) == 3 and shape[0] in (3, 4) and shape[2] > 4:
        colour_axis, shape = 0, [*shape[1:], shape[0]]
    else:
        colour_axis = -1
    if len(shape) < 2 or shape[2:] not in ([], [3], [4]):
        raise ValueError(f"its shape is {volume.shape}, not that of one 2D picture")
    _refuse_if_huge(*shape[:2])
    pixels = np.asanyarray(volume.dataobj).squeeze()
    if pixels.dtype.names:
        pixels = np.stack([pixels[name] for name in pixels.dtype.names], axis=-1)
    if pixels.ndim == 3:
        pixels = np.moveaxis(pixels, colour_axis, -1)[..., :3]
    return np.ascontiguousarray(np.nan_to_num(pixels.swapaxes(0, 1)))
