"""Linear algebra, as in `numpy.linalg`. Every function also works on stacks of matrices."""

from clove.ops import linalg
from clove.ops.functions import cross, matmul, matrix_transpose, outer, tensordot, vecdot
from clove.ops.public import public

norm = public(linalg.norm)
vector_norm = public(linalg.vector_norm)
solve = public(linalg.solve)
inv = public(linalg.inv)
det = public(linalg.det)
slogdet = public(linalg.slogdet)
cholesky = public(linalg.cholesky)

__all__ = [
    "cholesky", "cross", "det", "inv", "matmul", "matrix_transpose", "norm", "outer", "slogdet",
    "solve", "tensordot", "vecdot", "vector_norm",
]  # fmt: skip
