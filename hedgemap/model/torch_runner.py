"""Runs a network in torch: on a GPU, or if it has an encoder for which there is no ONNX graph."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from hedgemap.model.line_network import LineNetwork
from hedgemap.model.network import Segmenter

_CPU_BATCH, _GPU_BATCH = 2, 36


class WithProbabilities(nn.Module):
    """A network that gives probabilities in place of logits. This is also what is exported to ONNX."""

    def __init__(self, network: Segmenter | LineNetwork) -> None:
        super().__init__()
        self.network = network.eval()

    def forward(self, image: Tensor, planes: Tensor) -> list[Tensor]:
        outputs = self.network(image, planes)
        if isinstance(self.network, LineNetwork):
            return [outputs.float().sigmoid().mul(255).add(0.5).byte()]
        above, ground, embedding = (output.float().contiguous() for output in outputs)
        # A runtime's own softmax is slow across so few channels.
        odds = (ground - ground.amax(dim=1, keepdim=True)).exp()
        return [above.sigmoid(), odds / odds.sum(dim=1, keepdim=True), embedding]


class TorchRunner:
    def __init__(self, network: Segmenter | LineNetwork, device: str) -> None:
        self.device = torch.device(device)
        self.dtype = fastest_dtype(self.device)
        self.batch_size = _CPU_BATCH if self.device.type == "cpu" else _GPU_BATCH
        self.network = _fused(WithProbabilities(network))
        self.network.to(self.device, self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def __call__(self, image: np.ndarray, planes: np.ndarray) -> list[np.ndarray]:
        inputs = torch.from_numpy(image).to(self.device), torch.from_numpy(planes).to(self.device, self.dtype)
        return [output.contiguous().cpu().numpy() for output in self.network(*inputs)]

    def release_memory(self) -> None:
        torch.cuda.empty_cache()


def fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cpu":
        # Emulated bf16 is several times slower than fp32.
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    return torch.float16


def _fused(network: nn.Module) -> nn.Module:
    """Fold each batch norm into the convolution before it."""
    for module in list(network.modules()):
        if isinstance(module, nn.Sequential) and len(module) > 1 and isinstance(module[1], nn.BatchNorm2d):
            module[0], module[1] = fuse_conv_bn_eval(module[0], module[1]), nn.Identity()  # type: ignore[type-var]
    return network
