"""Each named method as one value, and the functions and modules that users call them through."""

from gpushape.methods.closed import WithClosing as WithClosing
from gpushape.methods.comparison import Comparison as Comparison
from gpushape.methods.comparison import compare as compare
from gpushape.methods.encoder import ShapeEncoder as ShapeEncoder
from gpushape.methods.fitting import fit as fit
from gpushape.methods.loss import ShapeLoss as ShapeLoss
from gpushape.methods.method import Method as Method
from gpushape.methods.model import Model as Model
from gpushape.methods.named import get_method as get_method
from gpushape.methods.paired import paired as paired
from gpushape.methods.pairwise import pairwise as pairwise
