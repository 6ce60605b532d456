"""The global switch with PyTorch."""

import io
import threading

import pytest
import torch
from torch import nn

import sot
from tests.launch.ranks import check_two_ranks


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 8), nn.Linear(8, 1)

    def forward(self, x):
        return self.second(torch.tanh(self.first(x)) * 2)


def train(device="cpu"):
    torch.manual_seed(0)
    model = Net().to(device)
    optimizer = torch.optim.Adam(model.parameters())
    losses = []
    for _ in range(25):
        x = torch.randn(8, 4, device=device)
        loss = (model(x) - x.sum(1, keepdim=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_a_training_loop(translated):
    losses = train()
    assert set(translated()) == {"Net.forward", "Adam.step"}
    assert all(stats.cache_hits > 15 for stats in translated().values())
    sot.disable()
    assert losses == pytest.approx(train(), rel=1e-5)


class Layer(nn.Linear):
    def forward(self, x):
        return x + torch.tanh(super().forward(x))


class Stack(nn.ModuleList):
    def forward(self, x):
        for layer in self:
            x = layer(x)
        return x / x.norm()


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_whole_model_is_taken_within_a_few_tokens(translated, is_shared):
    layers = [Layer(4, 4)] * 12 if is_shared else [Layer(4, 4) for _ in range(12)]
    model = Stack(layers).requires_grad_(False)

    def generate(x):
        for _ in range(10):
            x = model(x)

    with sot.profile() as profile:
        generate(torch.ones(1, 4))
    assert ("Layer.forward" in translated()) == is_shared
    assert translated()["Stack.forward"].cache_hits >= 4
    assert profile.steps[-1].parts["native"]


def test_an_encoder_that_runs_once_for_many_tokens_is_found(translated):
    encoder = Net().requires_grad_(False)
    decoder = Stack([Layer(1, 1) for _ in range(40)]).requires_grad_(False)

    def generate(x):
        x = encoder(x)
        for _ in range(30):
            x = decoder(x)

    for _ in range(20):
        generate(torch.ones(1 << 12, 4))
    assert set(translated()) == {"Net.forward", "Stack.forward"}
    assert translated()["Net.forward"].cache_hits >= 8


def test_modules_of_one_class_that_take_turns_are_found(translated):
    models = [Net().requires_grad_(False) for _ in range(3)]
    for _ in range(12):
        for model in models:
            model(torch.ones(1, 4))
    assert translated()["Net.forward"].cache_hits >= 10


def test_lives_beside_torch_compile(translated):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    def theirs(x):
        return x.cos() * 2 + 1

    def ours(x):
        return x.sin() * 2 + 1

    x = torch.arange(4.0)
    compiled = torch.compile(theirs, backend=backend)
    decorated = sot.symbolic_translate(lambda x: compiled(x) + ours(x))

    def work():
        for _ in range(30):
            torch.testing.assert_close(compiled(x) + ours(x), (x.cos() + x.sin()) * 2 + 2)
            torch.testing.assert_close(decorated(x), (x.cos() + x.sin()) * 2 + 2)

    work()
    thread = threading.Thread(target=work)
    thread.start()
    work()
    thread.join()
    assert len(graphs) == 1
    assert set(translated()) == {"ours"}
    assert translated()["ours"].cache_hits > 50


class Squares(torch.utils.data.Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return (torch.arange(3.0) + index) ** 2 + 1


def collate(items):
    return torch.stack(items), len(sot._switch._translated)


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*use of fork")
def test_workers_of_a_data_loader_follow(translated):
    loader = torch.utils.data.DataLoader(Squares(), 20, num_workers=2, collate_fn=collate)
    batches, counts = zip(*loader)
    expected = (torch.arange(3.0) + torch.arange(40.0)[:, None]) ** 2 + 1
    torch.testing.assert_close(torch.cat(batches), expected)
    assert counts == (1, 1)


def test_cuda_code_runs_on_the_cpu(translated):
    owners = (torch, torch.cuda, torch.Tensor, nn.Module)
    expected = train()
    before = [dict(vars(owner)) for owner in owners]
    sot.enable(cuda_to_cpu=True)
    assert torch.cuda.is_available()
    assert train(torch.device("cuda:0")) == pytest.approx(expected, rel=1e-5)

    def step(x):
        return x.cuda() * 2 + torch.ones(3, device="cuda") + x.to("cuda", non_blocking=True)

    x = torch.cuda.FloatTensor([1, 2, 3]).pin_memory().to(0)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(30):
            assert step(x).tolist() == [4, 7, 10]
    end.record()
    torch.cuda.synchronize()
    assert start.elapsed_time(end) > 0
    assert (translated()["step"].graph_breaks, translated()["step"].cache_hits > 10) == (0, True)

    generator = torch.Generator(device="cuda").manual_seed(0)
    assert isinstance(generator, torch.Generator)
    saved = io.BytesIO()
    torch.save(nn.Linear(2, 2).cuda().weight + torch.rand(2, generator=generator), saved)
    with torch.device("cuda"):
        loaded = torch.load(io.BytesIO(saved.getvalue()), map_location="cuda:1")
        assert loaded.device.type == torch.zeros(1).device.type == "cpu"

    sot.disable()
    for owner, attributes in zip(owners, before):
        assert all(vars(owner)[name] is value for name, value in attributes.items())
    assert "cuda" not in vars(torch.Tensor)


def test_two_ranks_of_a_script_for_cuda(folder):
    script = """
    import torch
    from torch import nn

    torch.distributed.init_process_group("nccl")
    rank, barrier = torch.distributed.get_rank(), torch.distributed.barrier
    torch.cuda.set_device(rank)

    def train():
        torch.manual_seed(rank)
        model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)).cuda()
        model = nn.parallel.DistributedDataParallel(model, device_ids=[rank])
        optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)

        def step(x):
            loss = (model(x) - 1).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss

        return [step(torch.randn(8, 4, device=rank)).item() for _ in range(25)]
    """
    check_two_ranks(folder, script, "train.py", "--cuda-to-cpu")
