"""Plain Paddle code."""

import paddle

from tests.support.drivers import across, drive, sweep
from tests.support.harness import compiled, matches_eager
from tests.support.inputs import array, ints


def value(*shape, grad=False):
    return paddle.to_tensor(array(*shape, dtype="float32"), stop_gradient=not grad)


@compiled
def test_tensor_condition_picks_the_branch(jit):
    """From zero, the taken branch gives two and the other gives zero."""

    @jit
    def step(upward, count):
        count += 1
        if upward:
            count += 1
        else:
            count -= 1
        return count

    seen = []
    for upward in (True, False, True):
        for start in range(4):
            count = paddle.to_tensor(start)
            result = step(paddle.to_tensor(upward), count)
            assert int(result) == start + (2 if upward else 0)
            seen.append((result, count))
    return seen


@compiled
def test_elementwise_chain_and_reduction(jit):
    f = jit(lambda x, y: paddle.sum(paddle.tanh(x * 2 + y) * paddle.exp(-y), axis=1))
    return sweep(f, lambda: (value(3, 7), value(7)), lambda: (value(5, 2), value(5, 1)))


@compiled
def test_list_length_and_dtype_change(jit):
    @jit
    def f(xs):
        return paddle.concat([x * (len(xs) - i) + 1 for i, x in enumerate(xs)])

    return sweep(
        f,
        lambda: ([value(3), value(3)],),
        lambda: ([value(3), value(3), value(3)],),
        lambda: ([paddle.to_tensor(ints(3)), paddle.to_tensor(ints(3))],),
    )


@compiled
def test_layer_sees_new_weights(jit):
    layer = paddle.nn.Linear(4, 3)
    return across(
        jit(lambda x: paddle.nn.functional.relu(layer(x)) + 1),
        lambda: (value(2, 4),),
        lambda: layer.weight.set_value(array(4, 3, dtype="float32")),
    )


@compiled
def test_gradients(jit):
    f = jit(lambda x, w: paddle.mean(paddle.nn.functional.sigmoid(paddle.matmul(x, w))))
    runs = drive(f, lambda: (value(2, 4), value(4, 3, grad=True)))
    for loss, _ in runs:
        loss.backward()
    return runs


@matches_eager
def test_stop_gradient_set_inside(jit):
    @jit
    def f(x):
        frozen = x * 2
        frozen.stop_gradient = True
        return paddle.sum(frozen * x)

    runs = drive(f, lambda: (value(5, grad=True),))
    for loss, _ in runs:
        loss.backward()
    return runs


@matches_eager
def test_in_place_write_and_print(jit):
    @jit
    def f(x, log):
        old = x * 2
        x[0] = 7
        print(x.numpy().tolist())
        log.append(old)
        return old + x

    return drive(f, lambda: (paddle.to_tensor(ints(4)), []))


@matches_eager
def test_dropout_train_then_eval(jit):
    layer = paddle.nn.Dropout(0.5)
    return across(jit(lambda x: layer(x) * 2), lambda: (value(19),), layer.eval, layer.train)
