"""PyTorch's time for the steps that allsync's benchmarks time, on the same tensors.

    torchrun --nproc-per-node 2 bench/torch_step.py cpu     Gloo on 25 MiB buckets, then fused AdamW
    python3 bench/torch_step.py cuda                        unscaling, clip_grad_norm_ and fused AdamW
"""

import csv
import math
import pathlib
import statistics
import sys
import time

import torch
import torch.distributed as dist

MODELS = pathlib.Path(__file__).resolve().parent.parent / "data" / "models"
BUCKET_SIZE = (25 << 20) // 4


def sizes_of(model):
    with open(MODELS / f"{model}.tsv", newline="") as table:
        return [math.prod(map(int, row["shape"].split("x")))
                for row in csv.DictReader(table, delimiter="\t") if row["kind"] == "parameter"]


def time_model(model, device):
    sizes = sizes_of(model)
    source = torch.randn(sum(sizes), device=device)
    flat = source.clone()  # gradients are views of the buckets, so nothing is packed
    parameters = [torch.zeros(size, device=device, requires_grad=True) for size in sizes]
    for parameter, gradient in zip(parameters, flat.split(sizes)):
        parameter.grad = gradient
    optimizer = torch.optim.AdamW(parameters, fused=True)

    def on_cpus():
        buckets = flat.split(BUCKET_SIZE)
        for bucket, work in [(bucket, dist.all_reduce(bucket, async_op=True)) for bucket in buckets]:
            work.wait()
            bucket /= dist.get_world_size()
        optimizer.step()

    def on_gpu():
        torch._foreach_mul_([parameter.grad for parameter in parameters], 1 / 1024)
        torch.nn.utils.clip_grad_norm_(parameters, 1e4)
        optimizer.step()
        torch.cuda.synchronize()

    samples = []
    for _ in range(12 if device == "cpu" else 100):
        flat.copy_(source)
        dist.barrier() if device == "cpu" else torch.cuda.synchronize()
        start = time.perf_counter()
        on_cpus() if device == "cpu" else on_gpu()
        taken = torch.tensor(time.perf_counter() - start)
        if device == "cpu":
            dist.all_reduce(taken, dist.ReduceOp.MAX)
        samples.append(taken.item() * 1e6)
    return statistics.median(samples[3:])


def main(device):
    if device == "cpu":
        torch.set_num_threads(1)
        dist.init_process_group("gloo")
    for model in ["mobilenet_v3_large", "resnet50", "vit_b_16", "gpt2"]:
        microseconds = time_model(model, device)
        if device != "cpu" or dist.get_rank() == 0:
            print(f"PyTorch {torch.__version__} on {device}: {model:20} {microseconds:10.0f} us", flush=True)
    if device == "cpu":
        dist.destroy_process_group()


main(sys.argv[1])
