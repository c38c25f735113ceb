"""The primitives of `numpy_ops`, for TensorFlow."""

from collections.abc import Callable

from keras_pg.backend import Tensor, tf, written_out

arange = tf.range
argmax = tf.argmax
asarray = tf.cast
concatenate = tf.concat
equal = tf.equal
exp = tf.exp
log = tf.math.log
log_softmax = tf.nn.log_softmax
maximum = tf.maximum
minimum = tf.minimum
reshape = tf.reshape
rint = tf.round
sigmoid = tf.sigmoid
sqrt = tf.sqrt
take = tf.gather
tanh = tf.tanh
total = tf.reduce_sum
transpose = tf.transpose
where = tf.where


def dot(inputs: Tensor, kernel: Tensor) -> Tensor:
    """x W. For many rows of a narrow layer, XLA takes xᵀ g faster if xᵀ is written out first."""
    is_tall = (inputs.shape[0] or 0) >= 1024 and 64 <= min(kernel.shape) <= max(kernel.shape) <= 128
    if not (is_tall and tf.__internal__.get_enclosing_xla_context()):
        return tf.matmul(inputs, kernel)

    @tf.custom_gradient
    def product(x: Tensor, w: Tensor) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, Tensor]]]:
        def gradients(g: Tensor) -> tuple[Tensor, Tensor]:
            return tf.matmul(g, w, transpose_b=True), tf.matmul(written_out(tf.transpose(x)), g)

        return tf.matmul(x, w), gradients

    return product(inputs, tf.convert_to_tensor(kernel))


def clip(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return minimum(maximum(values, low), high)


def confine(values: Tensor, low: float, high: float) -> Tensor:
    """Clips, but lets through any gradient that would bring a value back inside."""

    @tf.custom_gradient
    def clipped(values: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        def gradient(slope: Tensor) -> Tensor:
            outward = ((values < low) & (slope > 0)) | ((values > high) & (slope < 0))
            return tf.where(outward, 0.0, slope)

        return clip(values, low, high), gradient

    return clipped(tf.convert_to_tensor(values))


def mean_square(rows: Tensor) -> Tensor:
    return tf.reduce_mean(rows * rows, axis=1, keepdims=True)


def pad_end(pictures: Tensor, rows: int, columns: int) -> Tensor:
    return tf.pad(pictures, [(0, 0), (0, rows), (0, columns), (0, 0)])


def convolve(pictures: Tensor, kernel: Tensor, stride: int) -> Tensor:
    side, (height, width) = kernel.shape[0], pictures.shape[1:3]
    if stride > 1:
        return tf.nn.conv2d(pictures, kernel, stride, "VALID")
    # On a board, XLA is faster at patches and a matmul than at a convolution.
    rows, columns = height - side + 1, width - side + 1
    shifted = [pictures[:, y : y + rows, x : x + columns] for y in range(side) for x in range(side)]
    kernel = tf.reshape(kernel, (-1, kernel.shape[-1]))
    patches = tf.reshape(tf.concat(shifted, -1), (-1, kernel.shape[0]))
    return tf.reshape(dot(patches, kernel), (-1, rows, columns, kernel.shape[1]))
