"""The time of one call on one observation, for the headline policy. Use an idle machine."""

import statistics
import timeit
from functools import partial

import numpy as np
from scores import runs_of

import keras_pg
from keras_pg.backend import tf

if __name__ == "__main__":
    run = runs_of("mountain-car")["default"][0]
    policies = {
        "keras_pg.load": keras_pg.load(run.path),
        "SavedModel": tf.saved_model.load(run.saved_model),
    }
    for name, policy in policies.items():
        milliseconds = timeit.repeat(partial(policy.act, np.float32([-0.5, 0.01])), number=1000)
        print(f"{name}: {1000 * statistics.median(milliseconds):.0f} µs")
