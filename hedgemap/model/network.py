"""A pretrained ViT for context, a thin convolutional branch for detail, and two heads."""

from dataclasses import dataclass

import timm
import torch
from segmentation_models_pytorch.base import SegmentationHead
from segmentation_models_pytorch.base.modules import Conv2dReLU
from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoderBlock
from timm.models import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from hedgemap.classes import ABOVE_GROUND, Ground
from hedgemap.errors import InputError, parameter
from hedgemap.model.card import DEFAULT_ENCODER
from hedgemap.model.inputs import EMBEDDING_SIZE, IMAGE_SCALE, PATCH_PIXELS, PLANE_COUNT, WINDOW_PIXELS


@dataclass(frozen=True)
class Architecture:
    """Which timm ViT to start from, and how many of its blocks to keep."""

    encoder: str = DEFAULT_ENCODER
    depth: int = 5


def _halving(inputs: int, outputs: int) -> nn.Module:
    return Conv2dReLU(inputs, outputs, kernel_size=3, padding=1, stride=2)


class Segmenter(nn.Module):
    """Maps the arrays of `inputs.encode` to above-ground logits at 50 cm, ground logits at 1 m and 8 m embeddings."""

    def __init__(self, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        # A name with a prefix would have timm fetch a configuration from wherever a checkpoint says.
        if ":" in architecture.encoder or not timm.is_model(architecture.encoder):
            raise InputError(f"{architecture.encoder} is not a timm model. Name a ViT, such as {Architecture.encoder}.")
        vit = timm.create_model(
            architecture.encoder,
            pretrained=pretrained,
            img_size=WINDOW_PIXELS,
            patch_size=PATCH_PIXELS,
            num_classes=0,
        )
        if not isinstance(vit, VisionTransformer) or vit.pos_embed is None:
            raise TypeError(architecture.encoder)
        side = WINDOW_PIXELS // PATCH_PIXELS
        self.positions = nn.Parameter(vit.get_parameter("pos_embed").data[:, -side * side :].view(1, side, side, -1))
        width = self.positions.shape[-1]
        self.patches = vit.get_submodule("patch_embed.proj")
        self.blocks = nn.Sequential(*list(vit.get_submodule("blocks").children())[: architecture.depth])
        self.norm = nn.LayerNorm(width)

        self.image_stem = nn.Sequential(nn.Conv2d(3, 16, 4, IMAGE_SCALE, 1, bias=False), nn.BatchNorm2d(16))
        self.height_stem = nn.Sequential(nn.Conv2d(PLANE_COUNT, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16))
        self.detail = nn.ModuleList(
            [
                nn.Sequential(_halving(16, 24), Conv2dReLU(24, 24, kernel_size=3, padding=1)),
                nn.Sequential(_halving(24, 32), Conv2dReLU(32, 32, kernel_size=3, padding=1)),
                _halving(32, 64),
            ]
        )
        self.into_tokens = nn.Conv2d(64, width, 2, 2)
        self.from_tokens = Conv2dReLU(width, 48, kernel_size=1)
        self.decoder = nn.ModuleList([UnetDecoderBlock(48, 64, 48), UnetDecoderBlock(48, 32, 24)])
        self.metre = Conv2dReLU(24, 16, kernel_size=3, padding=1)
        self.ground_head = SegmentationHead(16, len(Ground), kernel_size=1)
        self.embedding_head = nn.Conv2d(width, EMBEDDING_SIZE, 1)
        self.mix = Conv2dReLU(16, 16, kernel_size=1)
        self.above_ground_head = SegmentationHead(16, len(ABOVE_GROUND), kernel_size=1)

    def forward(self, image: Tensor, planes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        colour = image.permute(0, 3, 1, 2).to(planes.dtype).div_(127.5).sub_(1)
        skips = [(self.image_stem(colour) + self.height_stem(planes.permute(0, 3, 1, 2))).relu_()]
        for stage in self.detail:
            skips.append(stage(skips[-1]))
        tokens = self._context(colour, skips[-1])
        features = self.from_tokens(tokens)
        for block in self.decoder:
            skip = skips.pop()
            features = block(features, *skip.shape[2:], skip)
        metre = self.metre(_doubled(features) + skips.pop())
        above_ground = self.above_ground_head(self.mix(_doubled(metre) + skips.pop()))
        return above_ground, self.ground_head(metre), self.embedding_head(tokens)

    def _context(self, colour: Tensor, detail: Tensor) -> Tensor:
        """Run the ViT on image patches, to which the detail branch adds what it made of the heights."""
        # The same as average pooling, and several times faster on three channels.
        pooled = functional.interpolate(colour, scale_factor=1 / IMAGE_SCALE, mode="bilinear")
        tokens = self.patches(pooled) + self.into_tokens(detail)
        tokens = tokens.permute(0, 2, 3, 1)
        side = tokens.shape[1]
        positions: Tensor = self.positions
        if spare := positions.shape[1] - side:
            # A training chip smaller than a window stands for a random part of one.
            rows, columns = torch.arange(side) + torch.randint(spare + 1, (2, 1))
            positions = positions[:, rows][:, :, columns]
        tokens = self.norm(self.blocks((tokens + positions).flatten(1, 2))).unflatten(1, (side, side))
        return tokens.permute(0, 3, 1, 2)


def pretrained_segmenter(encoder: str, depth: int, seed: int = 0) -> Segmenter:
    """A new network around a ViT's published weights, which timm downloads."""
    if depth < 1:
        raise InputError(f"{parameter('depth')} is {depth}. Give 1 or more.")
    torch.manual_seed(seed)
    try:
        return Segmenter(Architecture(encoder, depth), pretrained=True)
    except TypeError, AssertionError:
        raise InputError(f"{encoder} is not a plain ViT. Name one such as {Architecture.encoder}.") from None
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"The weights of {encoder} could not be loaded ({type(error).__name__}). Check the name and the network."
        ) from None


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2, mode="bilinear")
