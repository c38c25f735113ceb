"""A [T, N] array beside a [T] or an [N, 1] one would broadcast, and be wrong without a sign."""

from keras_pg.backend import Tensor


def require_alike(rank: int, **tensors: Tensor) -> None:
    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    if len(set(shapes.values())) > 1 or any(len(shape) != rank for shape in shapes.values()):
        raise ValueError(f"Expected one shape of rank {rank}, but got {shapes}.")
