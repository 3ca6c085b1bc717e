"""PyTorch's side of main.cpp, with the same arguments and output: mpiexec -n 2 python3 ddp.py MODEL BATCH SECONDS STORE"""

import os
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

WARM_UP_ROUNDS = 3


def convolution(inputs, outputs, size, stride):
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first = convolution(inputs, outputs, 3, outputs // inputs)
        self.second = convolution(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if inputs == outputs else convolution(inputs, outputs, 1, 2)

    def forward(self, x):
        return (self.second(self.first(x).relu()) + self.shortcut(x)).relu()


def classifier(kind):
    relu, pool, flatten = nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    if kind == "cnn":
        return nn.Sequential(convolution(3, 16, 3, 1), relu, pool, convolution(16, 32, 3, 1), relu, pool, flatten,
                             nn.Linear(2048, 128), relu, nn.Linear(128, 10))
    if kind == "mlp":
        return nn.Sequential(flatten, nn.Linear(3072, 1024), relu, nn.Linear(1024, 1024), relu, nn.Linear(1024, 10))
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    return nn.Sequential(convolution(3, 64, 7, 2), relu, pool, *map(Block, widths, widths[1:]), flatten,
                         nn.Linear(512, 10))


def over_ranks(value):
    values = torch.tensor(float(value), dtype=torch.double)
    dist.all_reduce(values, dist.ReduceOp.MAX)
    return values.item()


def main(kind, batch, seconds, store):
    rank, ranks = int(os.environ["OMPI_COMM_WORLD_RANK"]), int(os.environ["OMPI_COMM_WORLD_SIZE"])
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=ranks)
    torch.set_num_threads(1)
    torch.manual_seed(rank)
    images, labels = torch.randn(int(batch), 3, 32, 32), torch.randint(10, (int(batch),))
    nets = {"plain": classifier(kind),
            "ddp": DistributedDataParallel(classifier(kind)),
            "ddp_bucket_views": DistributedDataParallel(classifier(kind), gradient_as_bucket_view=True)}
    kinds = [(name, net, torch.optim.SGD(net.parameters(), 1e-3, momentum=0.9), []) for name, net in nets.items()]

    start, rounds = time.perf_counter(), 0
    while over_ranks(rounds <= WARM_UP_ROUNDS or time.perf_counter() - start < float(seconds)):
        for turn in range(len(kinds)):
            _, net, optimizer, times = kinds[(turn + rounds) % len(kinds)]
            dist.barrier()
            begin = time.perf_counter()
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(images), labels).backward()
            optimizer.step()
            times.append(over_ranks((time.perf_counter() - begin) * 1e6))
        rounds += 1

    if rank == 0:
        print("weights", sum(parameter.numel() for parameter in nets["plain"].parameters()))
        for name, _, _, times in kinds:
            print(name, *times[WARM_UP_ROUNDS:], flush=True)
    dist.barrier()
    os._exit(0)  # Gloo's threads sometimes abort an orderly exit


main(*sys.argv[1:])
