"""DINOv2's view of the real imagery. The network learns to predict it, which needs no labels and curbs overfitting."""

from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from sklearn.decomposition import PCA

from hedgemap.model.inputs import EMBEDDING_SIZE, PATCH_M
from hedgemap.model.torch_runner import fastest_dtype
from rasters import IMAGE_PIXEL_M

ENCODER = "vit_small_patch14_dinov2.lvd142m"
PATCH_PIXELS, WINDOW_PATCHES = 14, 16


def dino_views(images: dict[str, np.ndarray], cache: Path) -> dict[str, np.ndarray]:
    """For each image, rows × columns × `EMBEDDING_SIZE` on the network's 8 m patches."""
    if not cache.exists():
        vit = timm.create_model(ENCODER, pretrained=True, img_size=PATCH_PIXELS * WINDOW_PATCHES).eval()
        views = [_tokens(vit, image) for image in images.values()]
        sample = np.concatenate([view[::3, ::3].reshape(-1, view.shape[-1]) for view in views]).astype(np.float32)
        axes = PCA(EMBEDDING_SIZE, random_state=0).fit(sample)
        # Half whitened, so that the first few axes do not drown the rest.
        projection = axes.components_.T / axes.explained_variance_**0.25
        np.savez(cache, *(((view - axes.mean_) @ projection).astype(np.float16) for view in views))
    return dict(zip(images, np.load(cache).values(), strict=True))


@torch.inference_mode()
def _tokens(vit: torch.nn.Module, image: np.ndarray) -> np.ndarray:
    shrink, side = IMAGE_PIXEL_M * PATCH_PIXELS / PATCH_M, PATCH_PIXELS * WINDOW_PATCHES
    image = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    rows, columns = -(-np.array(image.shape[:2]) // side)
    padding = ((0, rows * side - image.shape[0]), (0, columns * side - image.shape[1]), (0, 0))
    scaled = (np.pad(image, padding, "reflect") / np.float32(255) - vit.pretrained_cfg["mean"]) / 0.225
    windows = torch.from_numpy(scaled).float().view(rows, side, columns, side, 3).permute(0, 2, 4, 1, 3)
    with torch.autocast("cpu", dtype := fastest_dtype(torch.device("cpu")), enabled=dtype != torch.float32):
        tokens = torch.stack([vit.forward_features(row)[:, 1:].float() for row in windows])
    # What a token owes to its place in the window says nothing of the land.
    tokens -= tokens.mean(dim=(0, 1)) - tokens.mean(dim=(0, 1, 2))
    tokens = tokens.unflatten(2, (WINDOW_PATCHES, WINDOW_PATCHES)).permute(0, 2, 1, 3, 4)
    return tokens.flatten(2, 3).flatten(0, 1).half().numpy()
