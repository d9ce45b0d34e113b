"""Index what a torchvision Mask R-CNN detects, without moving its masks off the device.

The detections here are made up, so that nothing is downloaded. With a real model:

    model = maskrcnn_resnet50_fpn(weights="DEFAULT").to(device).eval()
    with torch.inference_mode():
        add_detections(index, names, model(images))
"""

import torch
from torch import Tensor

import gpushape
from gpushape.geometry import generate, rasterize

Detections = dict[str, Tensor]  # boxes [N,4], labels [N], scores [N], masks [N,1,H,W] in 0..1


def add_detections(
    index: gpushape.ShapeIndex, names: list[str], outputs: list[Detections], min_score: float = 0.5
) -> None:
    """Adds the confident detections of a batch of images, with ids such as `street.jpg#3`."""
    masks, ids, metadata = [], [], []
    for name, output in zip(names, outputs, strict=True):
        labels, scores = output["labels"].tolist(), output["scores"].tolist()
        for number, (label, score) in enumerate(zip(labels, scores, strict=True)):
            if score >= min_score:
                masks.append(output["masks"][number])  # soft, and of its own image's size
                ids.append(f"{name}#{number}")
                metadata.append({"image": name, "label": label, "score": score})
    index.add(masks, ids, metadata)


def made_up_detections(images: int, device: torch.device) -> list[Detections]:
    """Four detections an image, in Mask R-CNN's layout."""
    outputs = []
    for outlines in generate(4 * images, device=device).split(4):
        pixels = 100 * outlines + 112
        outputs.append(
            {
                "boxes": torch.cat([pixels.amin(1), pixels.amax(1)], 1),
                "labels": torch.arange(1, 5, device=device),
                "scores": torch.linspace(0.99, 0.6, 4, device=device),
                "masks": 0.05 + 0.9 * rasterize(pixels, (224, 320))[:, None],
            }
        )
    return outputs


def main() -> None:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    outputs = made_up_detections(images=25, device=device)
    index = gpushape.ShapeIndex(device=device)
    add_detections(index, [f"frame-{number}.jpg" for number in range(len(outputs))], outputs)

    turned = outputs[7]["masks"][2].rot90(1, (1, 2))
    for match in index.search(turned, k=3)[0]:
        print(f"{match.distance:.3f}  {match.id}")


if __name__ == "__main__":
    main()
