"""Make the model that ships in the package. It learns from generated shapes only.

`accurate`'s weights are not learned here: docs/methods.md says how they were chosen.
"""

import torch

from gpushape import generate
from gpushape.descriptors.angular import GRID
from gpushape.descriptors.learning import Lesson, learn_embedding, learn_filters
from gpushape.descriptors.margin import learn_margin
from gpushape.descriptors.whitening import Whitening
from gpushape.geometry import Shapes
from gpushape.geometry.compound import generate_compound
from gpushape.matching.alignment import Band
from gpushape.methods.fusion import FieldWeights, MarginWeights, OutlineWeights, Weights
from gpushape.methods.model import DEFAULT_PATH, Aligning, Model
from gpushape.methods.scale_search import scale_distances

SEED = 0
SHAPES = 20_000
COPIES = 3
EMBEDDING_VIEWS = ("plain", "close 0.2, isotropic", "open 0.12", "close 0.8")
ALIGNING = Aligning(
    views=(
        "plain",
        "isotropic",
        "close 0.8",
        "close 0.2, isotropic",
        "close 0.2, open 0.4",
        "open 0.06, close 0.2",
        "open 0.12, close 0.42",
    ),
    gains=(80, 80, 80, 55, 80, 80, 80),
    places=64,
    spans=(1, 3, 5, 9, 15, 24, 37, 54),
    band=Band(starts=16, width=4),
)
WEIGHTS = Weights(
    OutlineWeights(
        penalties=(0.624, 0.65, 1.98, 1.45, 1.56, 0.712, 1.82),
        shares=(0.0243, 0.0428, 0.0493, 0.0105, 0.0267, 0.034, 0.0432),
        embedding_share=0.186,
        least_detail=0.0993,
    ),
    FieldWeights(
        lone_share=0.157,
        compound_share=0.831,
        gain=1.24,
        cap=0.797,
        upright_cap=0.7,
        embedding_share=0.0697,
    ),
    MarginWeights(alike=0.683, unlike=1.04, cap=0.0234),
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
    margin = learn_margin(generate(2000, SEED), generator.manual_seed(SEED))
    return Model(GRID, deviations, embedding, ALIGNING, WEIGHTS, margin)


if __name__ == "__main__":
    train().save(DEFAULT_PATH)
