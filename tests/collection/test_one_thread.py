import pytest
from environments import Counter
from helpers import collect, plan_of
from threadpoolctl import ThreadpoolController

from keras_pg.policy.network import Network


@pytest.mark.parametrize(("width", "acting_on"), [(8, 2), (512, 1)])
def test_only_a_large_policy_gives_up_its_blas_threads(monkeypatch, width, acting_on):
    plan = plan_of(Counter, hidden_sizes=[width, width])
    blas, seen = ThreadpoolController().select(user_api="blas"), {"act": set(), "step": set()}

    def watch(owner, name):
        method = getattr(owner, name)

        def watched(*arguments):
            seen[name].add(min(pool["num_threads"] for pool in blas.info()))
            return method(*arguments)

        monkeypatch.setattr(owner, name, watched)

    watch(Network, "act")
    watch(Counter, "step")
    with blas.limit(limits=2):
        collect(plan)
        assert {pool["num_threads"] for pool in blas.info()} == {2}
    assert seen == {"act": {acting_on}, "step": {2}}
