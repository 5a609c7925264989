"""Programs for benchmarks/portable_on_cuda.py, in which a fix could show only on a GPU."""

HEAD = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n\n"
# `exec` stands for another file: the rules do not see what it defines or calls.
LOOP = """
model = nn.Linear(8, 8).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

def train():
    for batch in torch.randn(3, 4, 8).cuda():
        output = model(batch)
        loss = F.mse_loss(output, batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

def predict(batches):
    model.eval()
    labels = []
    with torch.no_grad():
        for batch in batches:
            best = model(batch.cuda()).argmax(1)
            labels.append(best)
    return labels

def main():
    train()
    return predict(torch.randn(3, 4096, 8))
"""
NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.weight = nn.Linear(16, 16), nn.Parameter(torch.rand(16))

    def forward(self, x, bias):
        x = self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))
        x = (x @ x.transpose(-1, -2) / 4).softmax(-1) @ x
        x = F.scaled_dot_product_attention(x, x, x, attn_mask=bias)
        x = F.silu(self.project(x)) * x
        x = F.rms_norm(x, (16,), self.weight)
        return x * torch.sigmoid(1.702 * x)

net, inputs = Net().cuda(), (torch.randn(2, 2, 8, 16).cuda(), torch.randn(8, 8).cuda())
"""
DEVICE_CODE = """
def f(x):
    if torch.cuda.is_available() and x.is_cuda:
        x = x + torch.ones(4, 4).cuda() + torch.arange(4, device="cuda")
    with torch.cuda.amp.autocast():
        x = x @ x
    return x, torch.is_autocast_enabled(), torch.cuda.current_device()

x = torch.randn(4, 4).cuda()
"""
EDGES = "torch.tensor([float('nan'), float('inf'), -float('inf'), 3e9, -3e9, 1e19, 65520, 1e-8, 1e-40, -0.0, 2.5])"

IDIOMS = {
    "moves": """
        import io
        def move(x, card):
            return x.cuda(card, non_blocking=True)
        def by_number(x, card: int | None):
            return x.cuda(card)
        x, stored = torch.randn(2, 3, 4, 5), io.BytesIO()
        torch.save(x, stored)
        stored.seek(0)
        result = [move(x, None), move(x, 0), by_number(x, None), x.cuda(0), x.cuda(device="cuda:0")]
        result += [x.cuda(memory_format=torch.channels_last), x.transpose(1, 2).cuda(), x.to_sparse().cuda().to_dense()]
        result += [torch.load(stored, map_location=lambda storage, _: storage.cuda()), nn.LSTM(2, 2).cuda(0)]
        result += [x.untyped_storage().cuda().device, torch.Tensor.cuda(x), result[0].cuda() is result[0]]
    """,
    "packed sequences": """
        packed = nn.utils.rnn.pack_sequence([torch.randn(3, 2), torch.randn(2, 2)]).cuda()
        output, _ = nn.GRU(2, 2).cuda()(packed)
        result = output.data.cpu() if packed.is_cuda else output.data
    """,
    "tensor types": """
        x = torch.cuda.FloatTensor(2, 3).fill_(1)
        result = x.type(torch.cuda.LongTensor), isinstance(x, torch.cuda.FloatTensor), torch.cuda.DoubleTensor([1])
        kind = x.type() == "torch.cuda.FloatTensor"
    """,
    "streams and events": """
        stream, start, end = torch.cuda.Stream(priority=-1), torch.cuda.Event(True), torch.cuda.Event(True)
        x = torch.randn(64, 64, device="cuda")
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.device(0), torch.cuda.stream(stream):
            start.record()
            y = x @ x
            end.record()
            is_current = torch.cuda.current_stream() == stream
        torch.cuda.synchronize(device=0)
        is_timed = start.elapsed_time(end) > 0
    """,
    "graphs": """
        x, graph = torch.ones(4).cuda(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = x * 2
        x.fill_(3)
        graph.replay()
    """,
    "random state": """
        torch.cuda.manual_seed(seed=3)
        state = torch.cuda.get_rng_state(device="cuda")
        first = torch.randn(4, device="cuda")
        torch.cuda.set_rng_state(new_state=state, device=0)
        second = torch.randn(4, device="cuda", generator=torch.Generator("cuda").manual_seed(1))
        third = [torch.randn(4).cuda() for _ in range(2)], torch.linspace(0, 1, 77).cuda()
    """,
    "questions about the card": """
        torch.cuda.set_device(device=0)
        x = torch.ones(1024).cuda()
        torch.cuda.reset_peak_memory_stats(device=0)
        result = torch.cuda.device_count(), torch.cuda.get_device_properties(device=0).total_memory
        memory = torch.cuda.memory_allocated(device=0), torch.cuda.mem_get_info(device=0)[1]
        bf16 = torch.cuda.is_bf16_supported(including_emulation=False), torch.cuda.get_device_capability()[0] < 8
    """,
    "nccl": """
        import torch.distributed as dist
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
        model = nn.parallel.DistributedDataParallel(nn.Linear(4, 2).cuda(0), device_ids=[0])
        model(torch.ones(4).cuda()).sum().backward()
        result = dist.get_backend(), dist.get_backend() == dist.Backend.NCCL
        dist.destroy_process_group()
    """,
    "profiler": """
        from torch.profiler import ProfilerActivity, profile
        with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
            x = torch.ones(8, 8).cuda().sum()
        result = sorted(map(str, profiler.activities))
    """,
    "loss scaling": """
        model = nn.Linear(8, 8).cuda()
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        scaler = torch.cuda.amp.GradScaler(2.0**20, 4.0, 0.25, 2, True)
        for batch in torch.randn(8, 4, 8).cuda():
            with torch.cuda.amp.autocast(True, torch.float16, False):
                loss = model(batch).square().mean()
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        result = scaler.state_dict(), isinstance(scaler, torch.cuda.amp.GradScaler)
    """,
    "autocast within autocast": """
        x = torch.randn(4, 4).cuda()
        with torch.autocast("cuda", dtype=torch.bfloat16):
            with torch.cuda.amp.autocast():
                old = x @ x, torch.get_autocast_gpu_dtype()
            with torch.autocast("cuda"):
                new = x @ x
    """,
    "autocast turned off and on again": """
        x = torch.randn(4, 4).cuda()
        with torch.autocast("cuda", dtype=torch.bfloat16), torch.cuda.amp.autocast(enabled=False):
            with torch.autocast("cuda"):
                result = x @ x
    """,
    "a loop under another file's autocast": LOOP
    + "main()\nexec('with torch.auto' 'cast(\"cu\" \"da\"): result = main()')",
    "a model that turns autocast on": LOOP
    + "exec('def g(x, f=model.forward):\\n with torch.auto' 'cast(\"cu\" \"da\"): return f(x).float()')\n"
    + "exec('model.forward = g')\nresult = main()",
    "casts to floats": f"""
        x = {EDGES}
        y = torch.randn(100000, dtype=torch.float64)
        z = torch.randint(2**40, (100000,))
        result = x.cuda().half(), x.cuda().bfloat16(), y.cuda().half(), y.cuda().bfloat16(), y.cuda().float()
        wide = z.cuda().float(), z.cuda().bfloat16()
    """,
    "casts to integers": f"""
        x = {EDGES}
        y = torch.tensor([-1.0, -200.0, 300.0])
        result = x.cuda().long(), x.cuda().int(), y.cuda().to(torch.uint8), y.cuda().to(torch.int8)
    """,
    "factories": """
        x, n = torch.ones(2, 3, 4).transpose(0, 2), 70000
        result = [torch.arange(n).half().cuda(), torch.arange(2**24 + 9, dtype=torch.float32).cuda()]
        result += [torch.zeros_like(x).cuda(), torch.full((2,), 0.1).cuda(), torch.tril(torch.ones(3, 3)).bool().cuda()]
        result += [torch.arange(0, 7.5).cuda(), torch.eye(3, dtype=torch.bfloat16).cuda()]
        lowest = torch.full((2,), -float("inf")).int().cuda(), torch.full((2,), float("inf")).long().cuda()
    """,
    "complex lookups": """
        turns = torch.polar(torch.ones(4, 2), torch.randn(4, 2)).cuda()
        at = torch.tensor([1, 0]).cuda()
        result = turns[at], turns[..., at], turns.conj()[at]
    """,
    "pinned batches": """
        data = torch.utils.data.TensorDataset(torch.randn(64, 4096), torch.arange(64))
        result = []
        for x, y in torch.utils.data.DataLoader(data, batch_size=8, pin_memory=True, shuffle=True):
            result.append((x.cuda().sum(1), y.cuda()))
    """,
    "fused code, compiled whole": NET + "exec('result = torch.compile(net, fullgraph=True)(*inputs)')",
    "fused code, exported": NET + "exec('result = torch.export.export(net, inputs).module()(*inputs)')",
    "fused code, traced by fx": NET + "exec('result = torch.fx.symbolic_trace(net)(*inputs)')",
    "fused code, traced by jit": NET + "y = torch.jit.trace(net, inputs)(*inputs)",
    "fused code, scripted": NET + "y = torch.jit.script(net)(*inputs)",
    "device code, compiled whole": DEVICE_CODE + "y = torch.compile(f, fullgraph=True, backend='aot_eager')(x)",
    "device code, scripted": """
        @torch.jit.script
        def f(x: torch.Tensor):
            y = torch.zeros(2).cuda() + torch.ones(2).cuda().half()
            return x.cpu() if x.is_cuda else y
        result = f(torch.ones(2).cuda()), f(torch.ones(2))
    """,
}
