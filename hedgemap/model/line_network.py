"""A small U-Net that draws centre lines, on the first three stages of a ResNet-18."""

from typing import Any

import timm
import torch
from segmentation_models_pytorch.base.modules import Conv2dReLU
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from hedgemap.classes import LineClass
from hedgemap.model.line_inputs import LINE_PLANE_COUNT

_ENCODER = "resnet18.tv_in1k"
_USUAL_LOGIT = -3.0
_STEM_PLANES = 8
"""The first six begin with the filters that were pretrained on colour."""


class LineNetwork(nn.Module):
    """Maps the arrays of `encode_lines` to a logit of each `LineClass`. It is all convolutions, so any window does."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        resnet = timm.create_model(_ENCODER, pretrained=pretrained)
        self.fine = Conv2dReLU(3 + LINE_PLANE_COUNT, 16, kernel_size=3, padding=1)
        self.from_fine = nn.Conv2d(16, 64, 2, 2, bias=False)
        colour: Any = fuse_conv_bn_eval(resnet.eval().conv1, resnet.bn1)  # type: ignore[arg-type, type-var]
        stem = nn.Conv2d(_STEM_PLANES, 64, 7, 2, 3)
        stem.weight.data[:, :6], stem.bias = colour.weight.data.repeat(1, 2, 1, 1), colour.bias
        stages = {name: resnet.get_submodule(name) for name in ("layer1", "layer2", "layer3")}
        self.encoder = nn.ModuleDict({"stem": stem, **stages})
        self.lateral = nn.ModuleList(nn.Conv2d(*sizes, 1) for sizes in ((256, 96), (128, 96), (64, 64), (64, 32)))
        self.decoder = nn.ModuleList(
            Conv2dReLU(*sizes, kernel_size=3, padding=1) for sizes in ((96, 64), (64, 32), (32, 16), (16, 16))
        )
        self.head = nn.Conv2d(16, len(LineClass), 1)
        nn.init.constant_(self.head.get_parameter("bias"), _USUAL_LOGIT)

    def forward(self, image: Tensor, planes: Tensor) -> Tensor:
        colour = (image.permute(0, 3, 1, 2).to(planes.dtype) - 128) / 48
        inputs = torch.cat([colour, planes.permute(0, 3, 1, 2)], dim=1)
        fine = self.fine(inputs)
        stages = [(self.encoder["stem"](inputs[:, :_STEM_PLANES]) + self.from_fine(fine)).relu_()]
        stages.append(self.encoder["layer1"](functional.max_pool2d(stages[0], 3, 2, 1)))
        for name in ("layer2", "layer3"):
            stages.append(self.encoder[name](stages[-1]))
        features, *skips = (lateral(stage) for lateral, stage in zip(self.lateral, reversed(stages), strict=True))
        for block, skip in zip(self.decoder, [*skips, fine], strict=True):
            features = block(functional.interpolate(features, scale_factor=2) + skip)
        return self.head(features)
