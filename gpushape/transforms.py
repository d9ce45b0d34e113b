"""A closing step for `torchvision.transforms.v2` pipelines."""

from typing import Any, cast

from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from gpushape.errors import InputError
from gpushape.geometry import close
from gpushape.geometry.arrays import foreground


class Close(v2.Transform):
    """Closes every `tv_tensors.Mask` in a sample with a disk, as `gpushape.close` does.

    Masks are binary, [...,H,W], and keep their dtype. Images, boxes and labels pass through. A
    plain tensor is closed only where it is the whole sample.

    >>> Close(radius=3)(tv_tensors.Mask(masks)).shape
    torch.Size([8, 64, 64])
    """

    _transformed_types = (tv_tensors.Mask,)

    def __init__(self, radius: int = 2, times: int = 4) -> None:
        super().__init__()
        self.radius = radius
        self.times = times

    def forward(self, *inputs: Any) -> Any:
        if len(inputs) == 1 and type(inputs[0]) is Tensor:
            return self._close(inputs[0])
        return super().forward(*inputs)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return tv_tensors.wrap(self._close(inpt.as_subclass(Tensor)), like=inpt)

    def _close(self, masks: Tensor) -> Tensor:
        present, value = foreground(masks), masks.new_ones(())
        if not masks.is_floating_point():
            value = masks.amax((-2, -1), keepdim=True)  # 1 or 255, as the mask came
            if (present & (masks != value)).any():
                raise InputError(
                    "closing would merge the labels of this mask; pass one binary mask an object"
                )
        stack = present.reshape(-1, *masks.shape[-2:])
        return cast(Tensor, close(stack, self.radius, self.times)).view(masks.shape) * value
