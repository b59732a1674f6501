"""Sparse tensors in COO and CSR layout. A sparse tensor's gradient is sparse, and has the same entries."""

from dygrad._binding import lazy as _lazy
from dygrad.sparse._arrangement import reshape as reshape, slice as slice, sum as sum, transpose as transpose
from dygrad.sparse._creation import (
    mask_as as mask_as,
    sparse_coo_tensor as sparse_coo_tensor,
    sparse_csr_tensor as sparse_csr_tensor,
)
from dygrad.sparse._elementwise import *
from dygrad.sparse._members import coalesce as coalesce, is_same_shape as is_same_shape
from dygrad.sparse._products import addmm as addmm, masked_matmul as masked_matmul, matmul as matmul, mv as mv

_lazy.finish_module(__name__)
