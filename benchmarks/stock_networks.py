"""The 3D ResNet of Hara et al. (2018) and the contrastive loss, in plain PyTorch, as a competent user writes them."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class BasicBlock(nn.Module):
    expansion = 1

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv3d(inputs, width, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm3d(width)
        self.conv2 = nn.Conv3d(width, width, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm3d(width)
        self.downsample = _shortcut(inputs, width, stride)

    def forward(self, x: Tensor) -> Tensor:
        out = functional.relu(self.bn1(self.conv1(x)), inplace=True)
        return functional.relu(self.bn2(self.conv2(out)) + self.downsample(x), inplace=True)


class Bottleneck(nn.Module):
    expansion = 4

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv3d(inputs, width, 1, bias=False), nn.BatchNorm3d(width)
        self.conv2, self.bn2 = nn.Conv3d(width, width, 3, stride, 1, bias=False), nn.BatchNorm3d(width)
        self.conv3, self.bn3 = nn.Conv3d(width, 4 * width, 1, bias=False), nn.BatchNorm3d(4 * width)
        self.downsample = _shortcut(inputs, 4 * width, stride)

    def forward(self, x: Tensor) -> Tensor:
        out = functional.relu(self.bn1(self.conv1(x)), inplace=True)
        out = functional.relu(self.bn2(self.conv2(out)), inplace=True)
        return functional.relu(self.bn3(self.conv3(out)) + self.downsample(x), inplace=True)


def _shortcut(inputs: int, outputs: int, stride: int) -> nn.Module:
    if stride == 1 and inputs == outputs:
        return nn.Identity()
    return nn.Sequential(nn.Conv3d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm3d(outputs))


class HaraResNet(nn.Module):
    """Volumes to pooled features."""

    def __init__(self, depth: int = 18, width: int = 64, channels: int = 1) -> None:
        super().__init__()
        block = Bottleneck if depth == 50 else BasicBlock
        counts = {10: (1, 1, 1, 1), 18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}[depth]
        self.conv1 = nn.Conv3d(channels, width, 7, (1, 2, 2), 3, bias=False)
        self.bn1 = nn.BatchNorm3d(width)
        self.features = width
        layers = []
        for level, count in enumerate(counts):
            blocks = []
            for index in range(count):
                blocks.append(block(self.features, width * 2**level, 2 if level > 0 and index == 0 else 1))
                self.features = width * 2**level * block.expansion
            layers.append(nn.Sequential(*blocks))
        self.layer1, self.layer2, self.layer3, self.layer4 = layers
        for module in self.modules():
            if isinstance(module, nn.Conv3d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool3d(functional.relu(self.bn1(self.conv1(x)), inplace=True), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return functional.adaptive_avg_pool3d(x, 1).flatten(1)


class ContrastiveNet(nn.Module):
    """Volumes to (logits, unit projections)."""

    def __init__(self, classes: int = 2, depth: int = 18, width: int = 64) -> None:
        super().__init__()
        self.encoder = HaraResNet(depth, width)
        self.head = nn.Linear(self.encoder.features, classes)
        self.projection = nn.Sequential(nn.Linear(self.encoder.features, 128), nn.ReLU(), nn.Linear(128, 128))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder(x)
        return self.head(features).float(), functional.normalize(self.projection(features).float(), dim=1)


def supcon_loss(projections: Tensor, labels: Tensor, temperature: float = 0.1) -> Tensor:
    """Eq. 2 of Bhattacharya et al. (2022), on unit projections."""
    others = ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    same = labels[:, None] == labels[None, :]
    scores = torch.exp((projections @ projections.T - 1) / temperature) * others
    paired = same.sum(dim=1) > 1
    ratios = (scores * same).sum(dim=1)[paired] / scores.sum(dim=1)[paired]
    return -(ratios.log() / same.sum(dim=1)[paired]).sum()


def supcon_ce_loss(logits: Tensor, projections: Tensor, labels: Tensor, temperature: float = 0.1) -> Tensor:
    """Eq. 4, with lambda 1."""
    return supcon_loss(projections, labels, temperature) + functional.cross_entropy(logits, labels)
