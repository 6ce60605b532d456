"""Native loops over the elements of Paddle's tensors."""

import paddle

from tests.loops.elements import Elements


class TestElements(Elements):
    lib = paddle
    tensor = staticmethod(paddle.to_tensor)
    left_to_segments = ("r = x**2",)

    def version(self, tensor):
        return tensor.inplace_version
