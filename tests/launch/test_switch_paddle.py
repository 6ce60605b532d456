"""The global switch with Paddle."""

import numpy as np
import paddle
import pytest

from tests.launch.ranks import check_two_ranks


def theirs(x):
    return paddle.cos(x) * 2 + 1


@pytest.mark.parametrize("full_graph", [True, False])
def test_lives_beside_to_static(translated, full_graph):
    def ours(x):
        return paddle.sin(x) * 2 + 1

    x = paddle.arange(4.0)
    static = paddle.jit.to_static(theirs, full_graph=full_graph, backend=None)
    for _ in range(30):
        np.testing.assert_allclose(static(x) + ours(x), (x.cos() + x.sin()) * 2 + 2, atol=1e-6)
    assert set(translated()) == {"ours"}
    assert translated()["ours"].cache_hits > 20


def test_two_ranks(folder):
    script = """
    import os
    import paddle
    from paddle import nn

    paddle.distributed.init_parallel_env()
    rank, barrier = paddle.distributed.get_rank(), paddle.distributed.barrier
    assert os.environ["CUDA_VISIBLE_DEVICES"] == os.environ["XPU_VISIBLE_DEVICES"] == ""

    def train():
        paddle.seed(rank)
        model = paddle.DataParallel(nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)))
        optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
        losses = []
        for _ in range(25):
            loss = (model(paddle.randn([8, 4])) - 1).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            losses.append(loss.item())
        return losses
    """
    check_two_ranks(folder, script, "Sequential.forward", "--device=cpu")
