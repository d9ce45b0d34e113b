import io
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

from gpushape import ShapeEncoder, generate, kernels, pairwise, rasterize, trace


@pytest.fixture(scope="module")
def masks():
    return rasterize(generate(12) * 45 + 48, (96, 96))


def test_unit_vectors_of_256_bytes_whose_products_are_fast(masks, device):
    vectors = ShapeEncoder()(masks.to(device))
    assert (vectors.device.type, vectors[0].nbytes) == (device.type, 256)
    products = vectors.float() @ vectors.float().T
    torch.testing.assert_close(
        1 - products, pairwise(masks.to(device), method="fast"), atol=0.02, rtol=0
    )
    torch.testing.assert_close(products.diagonal().cpu(), torch.ones(12), atol=1e-3, rtol=0)


def test_every_form_and_mode_gives_the_same_vectors(masks, device, backend):
    expected = ShapeEncoder().float()(masks)
    encoder = ShapeEncoder().to(device, torch.float32)
    with torch.autocast(device.type), torch.inference_mode():
        for shapes in (masks.numpy(), list(masks), trace(masks), masks.to(device)[:, None].float()):
            torch.testing.assert_close(encoder(shapes), expected.to(device), atol=1e-6, rtol=0)


def test_an_empty_mask_gives_zeros(masks):
    assert not ShapeEncoder()(masks[:1] & False).any()
    assert ShapeEncoder()(masks[:0]).shape == (0, 128)


def test_state_dict_carries_the_projection(masks):
    source, target, file = ShapeEncoder(), ShapeEncoder(), io.BytesIO()
    source.blend_projection.neg_()
    source.blend_centre.neg_()
    torch.save(source.state_dict(), file)
    target.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert torch.equal(target(masks), -ShapeEncoder()(masks))


def test_a_format_1_checkpoint_gives_the_vectors_that_it_always_did(masks):
    old = ShapeEncoder(Path(__file__).parents[1] / "released/format1/fitted.model")
    assert set(old.state_dict()) == {"projection", "centre"}
    (loaded := ShapeEncoder()).load_state_dict(old.state_dict())
    assert torch.equal(loaded(masks), old(masks))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_in_dataloader_workers_after_kernels_ran_here(masks, start):
    encoder = ShapeEncoder()
    with kernels("always"):
        expected = encoder(masks.repeat(20, 1, 1))[:12]
        loader = DataLoader(
            masks, 6, collate_fn=encoder, num_workers=1, multiprocessing_context=start
        )
        assert torch.equal(torch.cat(list(loader)), expected)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_on_a_gpu_that_is_not_the_current_one(masks, backend):
    assert torch.equal(ShapeEncoder()(masks.to("cuda:1")).cpu(), ShapeEncoder()(masks))
