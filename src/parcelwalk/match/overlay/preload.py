"""Background loading of the numba kernels."""


def preload_kernels() -> None:
    """Import numba and load one kernel. Call it on a background thread."""
    import numpy as np

    from parcelwalk.geometry.packed_rings import PackedGeometries

    PackedGeometries(np.empty((0, 2)), np.zeros(1, np.int64)).compute_measures()
