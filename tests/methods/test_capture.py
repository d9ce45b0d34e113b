"""`ShapeEncoder` and `paired` under `torch.compile` and `torch.export`."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from gpushape import Model, ShapeEncoder, ShapeLoss, generate, paired, rasterize
from gpushape.methods import get_method

FITTED = Path(__file__).parents[1] / "released/format1/fitted.model"
MASKS = rasterize(generate(6) * 20 + 24, (48, 48), strokes=True).float()
LAYOUTS = {
    "masks": MASKS,
    "none": MASKS[:0],
    "bool": MASKS.bool()[:, None],
    "channels": MASKS.view(2, 3, 48, 48),
    "one": MASKS[0],
    "picture": MASKS[0, ..., None],
    "outlines": generate(2),
    "opencv": generate(1)[0, :, None],
}
LOAD = """
import sys, torch, gpushape.methods
given, expected = torch.load(sys.argv[2])
torch.testing.assert_close(torch.export.load(sys.argv[1]).module()(*given), expected)
"""


class Judge(nn.Module):
    def __init__(self, model=None):
        super().__init__()
        self.model, self.encoder = model, ShapeEncoder(model).float()
        self.loss = ShapeLoss(reduction="none", mirror=False)

    def forward(self, masks, targets):
        distances = paired(masks, targets, model=self.model, upright=True)
        return 2 * self.encoder(masks), 2 * distances, 2 * self.loss(masks, targets)


@pytest.fixture
def compiled():
    torch.compiler.reset()
    return lambda module, **options: torch.compile(module, backend="aot_eager", **options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_opcheck(layout, device):
    shapes = LAYOUTS[layout].to(device)
    graph = torch.export.export(Judge().to(device), (shapes, shapes.flip(0))).module()
    checks = {} if layout == "masks" else {"test_utils": "test_faketensor"}
    called = []

    class Checker(torch.fx.Interpreter):
        def call_function(self, target, args, kwargs):
            if getattr(target, "namespace", "") == "gpushape":
                called.append(target.name())
                args = [list(arg) if isinstance(arg, list) else arg for arg in args]
                torch.library.opcheck(target, args, dict(kwargs), **checks)
            return target(*args, **kwargs)

    Checker(graph).run(shapes, shapes.flip(0))
    assert called == ["gpushape::paired", "gpushape::encode", "gpushape::shape_loss"]


def test_one_graph_serves_every_batch_size(compiled, device):
    judge, masks = Judge().to(device), MASKS.to(device)
    whole = compiled(judge, fullgraph=True, dynamic=True)
    for count, stance in ((2, "default"), (5, "fail_on_recompile")):
        given = masks[:count].clone(), masks[-count:].clone()
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(whole(*given), judge(*given))


def test_a_compiled_call_follows_its_model(compiled):
    whole = compiled(lambda a, b, model: paired(a, b, "fast", model=model), fullgraph=True)
    for model in (Model.default(), Model.load(FITTED), FITTED, str(FITTED), None):
        given = MASKS[:2], MASKS[2:4]
        assert torch.equal(whole(*given, model), paired(*given, "fast", model=model))


@pytest.mark.parametrize("strict", [False, True])
def test_export_with_dynamic_sizes(strict):
    judge, sizes = Judge(), {axis: torch.export.Dim(name) for axis, name in enumerate("bhw")}
    given = MASKS[:3], MASKS[3:]
    program = torch.export.export(judge, given, dynamic_shapes=(sizes, sizes), strict=strict)
    for masks in (MASKS[:1], MASKS[:, 4:]):
        torch.testing.assert_close(program.module()(masks, 1 - masks), judge(masks, 1 - masks))


def test_a_saved_program_carries_its_model_to_a_new_process(tmp_path):
    judge, batch = Judge(Model.load(FITTED)), {0: torch.export.Dim("batch")}
    program = torch.export.export(judge, (MASKS[:3], MASKS[3:]), dynamic_shapes=(batch, batch))
    torch.export.save(program, tmp_path / "judge.pt2")
    given = MASKS, MASKS.flip(0)
    torch.save((given, judge(*given)), tmp_path / "case.pt")
    command = [sys.executable, "-c", LOAD, tmp_path / "judge.pt2", tmp_path / "case.pt"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_compiled_training_step_warns_and_keeps_its_other_gradients(compiled):
    encoder, soft = ShapeEncoder(), MASKS.clone().requires_grad_()
    step = compiled(lambda x: x.sum() + encoder(x).sum() + paired(x, MASKS).sum(), fullgraph=True)
    with pytest.warns(UserWarning, match="no gradient"):
        step(soft).backward()
    assert (soft.grad == 1).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_compiled_loss_has_the_same_gradients(compiled, dtype, device):
    loss, weights = ShapeLoss(logits=True, reduction="none"), torch.arange(6.0).view(2, 3)
    targets = LAYOUTS["channels"].to(device)
    logits = (targets.flip(0) * 4 - 2).to(dtype).requires_grad_()
    flags = True, True, False, False, False
    torch.library.opcheck(torch.ops.gpushape.shape_loss, (logits, targets, *flags))
    results = [call(logits, targets) for call in (compiled(loss, fullgraph=True), loss)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, logits, weights.to(x)) for x in results), atol=1e-4, rtol=0.02
    )


def test_what_no_operator_takes_runs_between_graphs(compiled):
    encoder, loss, method = ShapeEncoder(), ShapeLoss(), get_method("apbap")

    def step(x):
        return encoder(list(x.detach())), paired(x.detach(), MASKS, method), loss(list(x), MASKS)

    soft = MASKS.flip(0).requires_grad_()
    found, expected = compiled(step)(soft), step(soft)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x[2], soft) for x in (found, expected)))
