"""geoai's segmentation with its default network and windows. Prints the seconds, start-up left out."""

import sys
import time
from pathlib import Path

import geoai
import segmentation_models_pytorch as smp
import torch

image, folder = sys.argv[1], Path(sys.argv[2])
# The weights' values do not affect the time.
torch.save(smp.Unet("resnet34", encoder_weights=None, classes=2).state_dict(), folder / "unet.pth")
segment = geoai.semantic_segmentation
started = time.monotonic()
segment(image, str(folder / "geoai.tif"), str(folder / "unet.pth"), quiet=True)
print(time.monotonic() - started)
