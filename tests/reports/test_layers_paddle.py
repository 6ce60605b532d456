import paddle

import sot
from tests.reports.programs import decode, place


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = paddle.nn.Linear(8, 8)

    def forward(self, x):
        y = paddle.tanh(self.linear(x) * 2 + 1)
        if y.sum() > -1000:
            y = y * 3 - 1
        return y


def test_a_layer_s_reports_speak_of_its_forward(capsys):
    translated = sot.symbolic_translate(Net(), training=False)
    options = sot.config(collect_info="new_symbol_hit_rate", serialize_info=True)
    with options, sot.profile() as profile:
        for rows in 32, 32, 48:
            translated(paddle.ones([rows, 8]))
    assert {step.function for step in profile.steps} == {"Net.forward"}
    assert [(event.detail, str(event.place)) for event in profile.events[:2]] == [
        ("a branch depends on a tensor's value", place(Net.forward, "if y.sum()")),
        ("x.shape[0]: 32 -> 48", place(Net.forward, "def")),
    ]
    assert place(Net.forward, "tanh") in {str(at) for each in profile.kernels for at in each.lines}
    assert [rate["rate"] for rate in decode(capsys.readouterr().out, "new_symbol_hit_rate")] == [
        1
    ] * 3
