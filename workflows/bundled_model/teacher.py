"""What an earlier cover network makes of whole places."""

from pathlib import Path

import numpy as np

from hedgemap.mapping.segmentation import checked_model
from hedgemap.model.inputs import OVERLAP_PIXELS, PATCH_PIXELS, STRIDE_PIXELS, Observation, Prediction


class Teacher:
    """Keeps its answers in a folder, by name."""

    def __init__(self, weights: Path, folder: Path, device: str = "auto") -> None:
        self.model, self.folder = checked_model(weights, device), folder / f"by_{weights.stem}"
        self.folder.mkdir(exist_ok=True)

    def __call__(
        self,
        name: str,
        image: np.ndarray | None = None,
        height: np.ndarray | None = None,
        relief: np.ndarray | None = None,
    ) -> Prediction:
        path = self.folder / f"{name}{'_image' * (image is not None)}{'_heights' * (height is not None)}.npz"
        if not path.exists():
            np.savez(path, **vars(self._predict(image, height, relief)))
        return Prediction(**np.load(path))

    def _predict(self, image: np.ndarray | None, height: np.ndarray | None, relief: np.ndarray | None) -> Prediction:
        shape = np.array(image.shape[:2]) // 2 if height is None else np.array(height.shape)
        size = -(-(shape + OVERLAP_PIXELS) // STRIDE_PIXELS) * STRIDE_PIXELS + OVERLAP_PIXELS
        padding = np.array([(OVERLAP_PIXELS, after) for after in size - shape - OVERLAP_PIXELS])
        colours = np.zeros((*2 * size, 3), np.uint8) if image is None else np.pad(image, [*2 * padding, (0, 0)])
        height, relief = (
            np.pad(np.full(shape, np.nan) if values is None else values, padding, constant_values=np.nan).astype("f4")
            for values in (height, relief)
        )
        whole = self.model.find_cover(Observation(colours, colours[::2, ::2].any(axis=2), height, relief))

        def inner(step: int) -> tuple[slice, ...]:
            return tuple(slice(OVERLAP_PIXELS // step, OVERLAP_PIXELS // step + side // step) for side in shape)

        return Prediction(whole.above[:, *inner(1)], whole.ground[:, *inner(2)], whole.embedding[inner(PATCH_PIXELS)])
