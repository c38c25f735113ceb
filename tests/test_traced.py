import numpy as np
import pytest

from keras_pg.backend import compiled, tf
from keras_pg.traced import Traced


@pytest.mark.parametrize("inline", [False, True])
def test_a_shared_trace_acts_on_each_callers_own_variable(inline):
    def adding_to(total):
        def add(parts):
            return {"total": total.assign_add(tf.reduce_sum(parts["x"])), "twice": 2 * parts["x"]}

        return Traced(compiled(add), [total], ("add", inline), "CPU:0", inline)

    one, other, parts = tf.Variable(0.0), tf.Variable(100.0), {"x": np.float32([[1, 2], [3, 4]]).T}
    first, second = adding_to(one), adding_to(other)
    assert [call(parts)["total"] for call in (first, second, first)] == [10, 110, 20]
    assert second(parts)["twice"].tolist() == [[2, 6], [4, 8]]
    assert second({"x": np.float32([5])})["total"] == 125
    assert (one.numpy(), other.numpy()) == (20, 125)


def test_a_function_with_no_result_still_has_its_effect():
    total = tf.Variable(1.0)

    @tf.function
    def add(amount):
        total.assign_add(amount)

    call = Traced(add, [total], None, "CPU:0", inline=True)
    assert [call(np.array(amount, np.float32)) for amount in (2, 4)] == [None, None]
    assert total.numpy() == 7
