"""Make the model that ships in the package. It learns from generated shapes only.

The fusion's weights are not learned here: docs/methods.md says how they were chosen.
"""

import torch

from gpushape import generate
from gpushape.descriptors.angular import GRID
from gpushape.descriptors.learning import Lesson, learn_embedding, learn_filters
from gpushape.descriptors.whitening import Whitening
from gpushape.geometry import Shapes
from gpushape.geometry.compound import generate_compound
from gpushape.matching.alignment import Band
from gpushape.methods.model import DEFAULT_PATH, FieldFusion, Fusion, Model, View
from gpushape.methods.scale_search import scale_distances

SEED = 0
SHAPES = 20_000
COPIES = 3
EMBEDDING_VIEWS = ("plain", "close 0.2, isotropic", "open 0.12", "close 0.8")
FUSION = Fusion(
    views=(
        View("plain", gain=80, penalty=0.4, share=0.03),
        View("isotropic", gain=80, penalty=0.51, share=0.05),
        View("close 0.8", gain=80, penalty=0.93, share=0.09),
        View("close 0.2, isotropic", gain=55, penalty=1.05),
        View("close 0.2, open 0.4", gain=80, penalty=1.18, share=0.04),
        View("open 0.06, close 0.2", gain=80, penalty=0.68, share=0.04),
        View("open 0.12, close 0.42", gain=80, penalty=1.63, share=0.07),
    ),
    embedding_share=0.23,
    least_detail=0.1,
    places=64,
    spans=(1, 3, 5, 9, 15, 24, 37, 54),
    band=Band(starts=8, width=8),
)
FIELD_FUSION = FieldFusion(
    lone_share=0.15, compound_share=0.8, gain=1.5, cap=0.55, upright_cap=0.7, embedding_share=0.08
)


def train() -> Model:
    generator, shapes = torch.Generator().manual_seed(SEED), generate(SHAPES, SEED)
    whitening = Whitening(EMBEDDING_VIEWS, GRID, shapes.device)
    outline = whitening.solve(whitening.variations(shapes, COPIES, generator), generator)
    lesson, generator = (
        Lesson(*generate_compound(SHAPES, SEED), COPIES),
        generator.manual_seed(SEED),
    )
    embedding = learn_embedding(outline, learn_filters(lesson, generator), [lesson], generator)
    sample = Shapes.of(shapes[:1000])
    deviations = tuple(round(float(scale_distances(sample, scale).std()), 2) for scale in GRID)
    return Model(GRID, deviations, embedding, FUSION, FIELD_FUSION)


if __name__ == "__main__":
    train().save(DEFAULT_PATH)
