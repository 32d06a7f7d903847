"""Drawn lesions, whose features are known. They explain and test the features, and are never data."""

from collections.abc import Sequence

import numpy as np

Color = tuple[int, int, int]


def draw_lesion(
    *,
    radius: float = 42,
    stretch: float = 1,
    angle: float = 0,
    points: int = 0,
    depth: float = 0.25,
    lopsided: float = 0,
    colors: Sequence[Color] = ((120, 75, 50),),
    skin: Color = (225, 190, 170),
    patch: Color | None = None,
    shape: tuple[int, int] = (160, 213),
) -> tuple[np.ndarray, np.ndarray]:
    """An image as (height, width, 3) bytes, and its mask.

    The lesion is a disc of ``radius`` pixels, made ``stretch`` times as long as wide and turned anticlockwise
    by ``angle`` degrees. A star has ``points`` that reach ``depth`` radii beyond it, and ``lopsided`` adds
    bulges with no axis of symmetry. The ``colors`` fill equal sectors. ``patch`` puts a sticker at the edge.
    """
    rows, columns = np.indices(shape)
    plane = (columns - (shape[1] - 1) / 2) - 1j * (rows - (shape[0] - 1) / 2)
    turned = plane * np.exp(-1j * np.radians(angle))
    round_again = turned.real / np.sqrt(stretch) + 1j * turned.imag * np.sqrt(stretch)
    bearing = np.angle(round_again)
    star = depth * np.cos(points * bearing) if points else 0
    bulges = lopsided * (np.cos(2 * bearing) + np.sin(3 * bearing + 0.8))
    mask = np.abs(round_again) <= radius * (1 + star + bulges)

    image = np.full((*shape, 3), skin, np.uint8)
    if patch is not None:
        image[np.abs(plane - (shape[1] + 1j * shape[0]) / 2) < 0.4 * min(shape)] = patch
    sector = ((bearing / (2 * np.pi) + 0.5) * len(colors)).astype(int) % len(colors)
    image[mask] = np.array(colors, np.uint8)[sector[mask]]
    return image, mask
