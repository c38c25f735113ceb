"""TensorFlow under NumPy's names, so that code which takes an `xp` is written once for both."""

from keras_pg.backend import tf

argmax = tf.argmax
asarray = tf.cast
concatenate = tf.concat
dot = tf.matmul
equal = tf.equal
exp = tf.exp
maximum = tf.maximum
minimum = tf.minimum
reshape = tf.reshape
rint = tf.round
take = tf.gather
tanh = tf.tanh
