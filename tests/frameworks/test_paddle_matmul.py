import paddle

from tests.frameworks.matmuls import check, whole


def test_a_batch_is_native():
    q, k = paddle.to_tensor(whole(3, 70, 64)), paddle.to_tensor(whole(3, 65, 64))
    check(lambda q, k: paddle.matmul(q, k, transpose_y=True) * 0.125, (q, k))
