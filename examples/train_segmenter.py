"""Train a small segmenter on noisy pictures of generated shapes, with and without `ShapeLoss`.

    python examples/train_segmenter.py [--seeds 5] [--steps 600] [--weights 0 5]

Each seed gives every weight the same first parameters and the same batches.
"""

import argparse

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import gpushape

SIDE, BATCH = 64, 16


class Segmenter(nn.Module):
    """A U-Net of two levels: pictures [B,1,H,W] -> logits [B,1,H,W]."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = block(1, 8)
        self.coarse = nn.Sequential(block(8, 16, 2), block(16, 16), block(16, 8, dilation=2))
        self.head = nn.Sequential(block(8, 8), nn.Conv2d(8, 1, 1))

    def forward(self, pictures: Tensor) -> Tensor:
        fine = self.fine(pictures)
        return self.head(fine + F.interpolate(self.coarse(fine), scale_factor=2))


def block(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation)
    return nn.Sequential(convolution, nn.ReLU())


def shapes(count: int, seed: int, device: torch.device) -> Tensor:
    """Masks float [count,1,SIDE,SIDE]."""
    outlines = gpushape.generate(count, seed) * (0.45 * SIDE) + SIDE / 2
    return gpushape.rasterize(outlines, (SIDE, SIDE), strokes=True)[:, None].float().to(device)


def photograph(masks: Tensor) -> Tensor:
    return masks - 0.5 + torch.randn_like(masks)  # the noise is as strong as the contrast


def pixel_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy and Dice, the usual pair."""
    soft = logits.sigmoid()
    dice = 2 * (soft * masks).sum((2, 3)) / (soft + masks).sum((2, 3))
    return F.binary_cross_entropy_with_logits(logits, masks) + 1 - dice.mean()


def train(masks: Tensor, weight: float, steps: int, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    network = Segmenter().to(masks.device, memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    shape_loss = gpushape.ShapeLoss(logits=True, upright=True)
    for step in range(steps):
        batch = masks[torch.randint(len(masks), [BATCH])]
        logits = network(photograph(batch))
        loss = pixel_loss(logits, batch)
        if weight and step >= steps // 3:  # until then, the predictions have no shape to speak of
            loss = loss + weight * shape_loss(logits, batch)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network


@torch.no_grad()
def validate(network: nn.Module, pictures: Tensor, masks: Tensor) -> Tensor:
    """The mean IoU, the mean shape distance, and the share of predictions in one solid piece."""
    found, wanted = network(pictures) > 0, masks.bool()
    iou = (found & wanted).sum((2, 3)) / (found | wanted).sum((2, 3))
    distances = gpushape.paired(found, wanted).nan_to_num(posinf=2)  # an empty one is far
    contours = gpushape.trace(found)
    solid = (contours.parts == 1) & (contours.holes == 0)
    return torch.stack([iou.mean(), distances.mean(), solid.float().mean()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--weights", type=float, nargs="+", default=[0, 5])
    options = parser.parse_args()

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(0)
    training, held_out = shapes(2000, 1, device), shapes(500, 2, device)
    pictures = photograph(held_out)
    print("| Weight of `ShapeLoss` | IoU | `accurate` distance | In one solid piece |")
    print("| --- " * 4 + "|")
    for weight in options.weights:
        networks = (train(training, weight, options.steps, seed) for seed in range(options.seeds))
        scores = torch.stack([validate(network, pictures, held_out) for network in networks])
        cells = (f"{score.mean():.3f} ± {score.std():.3f}" for score in scores.T)
        print(f"| {weight:g} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
