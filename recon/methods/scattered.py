"""Sparse matrices on scattered voxels. These few are worked on in main memory."""

import numpy as np
from scipy import sparse

from recon.plumbing.threads import in_threads, split


def apply(matrix: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """Multiply float32 or complex64 (column, ...) values by a real matrix; gives (row, ...)."""
    flat = np.ascontiguousarray(values).reshape(len(values), -1).view(np.float32)
    product = np.empty((matrix.shape[0], flat.shape[1]), np.float32)

    def multiply(rows: slice) -> None:
        part = slice(*matrix.indptr[[rows.start, rows.stop]])
        starts = matrix.indptr[rows.start : rows.stop + 1] - part.start
        entries = matrix.data[part], matrix.indices[part], starts
        product[rows] = sparse.csr_array(entries, (len(starts) - 1, len(flat))) @ flat

    in_threads(multiply, split(len(product), 1 << 14))
    return product.view(values.dtype).reshape(len(product), *values.shape[1:])


def normalised(matrix: sparse.sparray) -> sparse.csr_array:
    """Scale each row to a sum of 1, so that the matrix takes weighted means."""
    sums = np.maximum(matrix.sum(axis=1), 1e-30)
    return sparse.csr_array(sparse.diags_array(1 / sums) @ matrix, dtype=np.float32)
