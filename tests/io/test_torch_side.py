import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import F, blob, draw, grey, letter, rows, save, write
from scipy import ndimage
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.transforms import v2

import gpushape
from gpushape import io
from gpushape.errors import InputError
from gpushape.io import datasets
from gpushape.transforms import Close


def fill(root, names):
    for name in names:
        save(grey(letter()), root / name)
    return root


@pytest.mark.parametrize("context", [None, "fork", "spawn"])
def test_a_data_loader_gives_every_shape_once(tmp_path, context):
    for number in range(6):
        save(grey(draw(blob(seed=number), (100, 80))), tmp_path / f"{number}.png")
    write(tmp_path / "outlines.csv", rows(F) + "\n" + rows(blob()))
    write(tmp_path / "broken.png", "?")
    loader = DataLoader(
        io.ShapeDataset(tmp_path),
        batch_size=3,
        collate_fn=io.collate,
        num_workers=2 if context else 0,
        multiprocessing_context=context,
    )
    batch, expected = io.Batch.cat(list(loader)), io.load(tmp_path)
    assert sorted(batch.ids) == expected.ids
    assert torch.allclose(batch.contours.points[np.argsort(batch.ids)], expected.contours.points)
    assert [skip.id for skip in batch.skipped] == ["broken.png"]


def test_a_dataset_transforms_its_masks(tmp_path):
    (item,) = io.ShapeDataset(fill(tmp_path, ["a.png"]), transform=v2.RandomHorizontalFlip(1))
    assert (item.shape == letter()[:, ::-1]).all()


def test_a_class_folder_behaves_like_torchvisions(tmp_path):
    root = fill(tmp_path, ["leaf10/1.png", "leaf2/10.png", "leaf2/9.png"])
    dataset = datasets.ShapeFolder(root, target_transform=str)
    mask, target = dataset[2]
    assert dataset.ids == ["leaf2/9.png", "leaf2/10.png", "leaf10/1.png"]
    assert (dataset.classes, dataset.targets, target) == (["leaf2", "leaf10"], [0, 0, 1], "1")
    assert isinstance(mask, tv_tensors.Mask) and (mask.numpy() == letter()).all()
    assert len(dataset.contours()) == 3


def test_a_bad_picture_never_shifts_the_labels(tmp_path):
    write(fill(tmp_path, ["a-1.png", "b-1.png"]) / "a-2.png", "?")
    with pytest.raises(InputError, match=r"a-2\.png"):
        datasets.TARI1000(tmp_path).contours()


def test_the_benchmarks_own_layouts(tmp_path):
    views = ["cup2/maps/cup2-000-000-map.png", "cup2/cup2-000-000.png", "dog1/dog1-0-0-map.png"]
    eth = datasets.ETH80(fill(tmp_path / "eth", views))
    assert (eth.classes, eth.objects) == (["cup", "dog"], ["cup2", "dog1"])
    mpeg = datasets.MPEG7(fill(tmp_path / "mpeg", ["bat-1.gif", "device0-1.gif", "overview.gif"]))
    assert mpeg.classes == ["bat", "device0"]
    leaves = [f"leaf{kind}/{number}.png" for kind in (1, 2) for number in range(27)]
    prototypes = datasets.SwedishLeaf(fill(tmp_path / "leaf", leaves)).prototypes
    assert prototypes == 2 * (25 * [True] + 2 * [False])


def test_the_closing_transform_closes_masks_and_nothing_else(device):
    slit = letter()
    slit[50:52] = False
    image = tv_tensors.Image(torch.rand(3, *slit.shape))
    mask = tv_tensors.Mask(torch.tensor(slit, dtype=torch.uint8, device=device))
    sample = v2.Compose([Close(radius=2, times=1)])({"image": image, "mask": mask, "label": 3})
    assert sample["image"] is image and sample["label"] == 3
    assert isinstance(sample["mask"], tv_tensors.Mask)
    assert (sample["mask"].shape, sample["mask"].dtype) == (mask.shape, mask.dtype)
    assert [ndimage.label(m.cpu().numpy())[1] for m in (mask, sample["mask"])] == [2, 1]


def test_the_closing_transform_keeps_values_and_refuses_to_merge_labels():
    mask = torch.tensor(letter(), dtype=torch.uint8) * 255
    assert Close()(mask[None, None]).unique().tolist() == [0, 255]
    mask[0, 0] = 7
    with pytest.raises(InputError, match="merge the labels"):
        Close()(mask)


def test_the_mask_rcnn_example_indexes_confident_detections(device):
    example = runpy.run_path(Path(__file__).parents[2] / "examples/mask_rcnn.py")
    outputs = example["made_up_detections"](images=3, device=device)
    outputs[0]["scores"][0] = 0.1
    outputs[1] = {name: values[:0] for name, values in outputs[1].items()}
    index = gpushape.ShapeIndex(device=device)
    example["add_detections"](index, ["a", "b", "c"], outputs)
    assert sorted(index.ids()) == ["a#1", "a#2", "a#3", "c#0", "c#1", "c#2", "c#3"]
    assert index.search(outputs[2]["masks"][1:2], k=1).ids == [["c#1"]]
    assert index.metadata(["c#1"])[0]["label"] == outputs[2]["labels"][1]


def test_the_example_takes_what_mask_rcnn_really_returns():
    torch.manual_seed(0)
    example = runpy.run_path(Path(__file__).parents[2] / "examples/mask_rcnn.py")
    backbone = torch.nn.Conv2d(3, 8, 8, stride=8)
    backbone.out_channels = 8
    anchors = AnchorGenerator(sizes=((24,),), aspect_ratios=((1.0,),))
    model = MaskRCNN(
        backbone, 2, 64, 64, rpn_anchor_generator=anchors, box_detections_per_img=3
    ).eval()
    torch.nn.init.constant_(model.roi_heads.mask_predictor.mask_fcn_logits.bias, 50)
    index = gpushape.ShapeIndex(device="cpu")
    with torch.inference_mode():
        outputs = model([torch.rand(3, 64, 48)])
        example["add_detections"](index, ["a"], outputs, min_score=0)
    assert len(index) == len(outputs[0]["masks"]) > 0
