import re
import time

import pytest
import torch
from torch import nn

import sot
from tests.reports.programs import decode, line, place


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.5))

    def forward(self, x, gain=1.0):
        y = self.layers(x)
        return torch.tanh(y * gain + 1).sigmoid() * y


def test_a_module_s_reports_speak_of_its_forward(capsys):
    net = Net().eval()
    translated = sot.symbolic_translate(net, training=False)
    with sot.config(collect_info="compile_count", serialize_info=True):
        translated(torch.ones(32, 8), gain=1.0)
        translated(torch.ones(48, 8), gain=1.0)
        translated(torch.ones(48, 8), gain=2.0)
        net.layers[1].train()
        translated(torch.ones(48, 8), gain=2.0)
    events = sot.explain(translated).events
    assert [event.detail for event in events] == [
        "x.shape[0]: 32 -> 48",
        "gain: 1.0 -> 2.0",
        "self.layers[1].training: False -> True",
    ]
    assert {str(event.place) for event in events} == {place(Net.forward, "def")}
    ((row,),) = decode(capsys.readouterr().out, "compile_count")
    assert (row["function"], row["count"]) == ("Net.forward", 4)


def test_a_training_step_shows_backward_kernels_and_the_user_s_lines(tmp_path):
    net = Net()

    def step(x):
        net(x).square().sum().backward()

    translated = sot.symbolic_translate(step)
    with sot.profile() as profile:
        for _ in range(4):
            translated(torch.ones(64, 8))
    backward = [kernel for kernel in profile.kernels if kernel.name.startswith("backward of")]
    assert place(Net.forward, "tanh") in {str(at) for kernel in backward for at in kernel.lines}
    assert {at.file for op in profile.ops for at in op.lines} == {__file__}
    assert sum(op.calls for op in profile.ops if "backward" in op.name) == 4
    profile.save_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert re.search(f'data-line="{line(Net.forward, "tanh")}" data-kind="native"', page)


def test_the_parts_of_a_real_model_add_up_to_its_wall_time():
    from transformers import BertConfig, BertModel

    bert = BertModel(BertConfig(num_hidden_layers=2, vocab_size=1000)).eval()
    translated = sot.symbolic_translate(bert, training=False)
    tokens, ratios = torch.randint(1000, (1, 128)), []
    with sot.profile() as profile:
        for _ in range(7):
            start = time.perf_counter()
            translated(tokens)
            wall = time.perf_counter() - start
            ratios.append(sum(profile.steps[-1].parts.values()) / wall)
    # A busy machine may stop the process between two readings of the clock, but not every time.
    assert max(ratios[2:]) == pytest.approx(1, abs=0.05)
    assert max(ratios) <= 1
    assert profile.kernels
    assert all(kernel.lines for kernel in profile.kernels)
