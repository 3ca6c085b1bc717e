"""What PyTorch users write for the same jobs. `peers.py MODEL FOLDER` is the counterpart of training.cpp."""

import math
import pathlib
import statistics
import sys
import time

import h5py
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from safetensors import safe_open
from safetensors.torch import load_file, save_file

MODELS = pathlib.Path(__file__).resolve().parents[2] / "data" / "models"


def shapes_of(model):
    rows = (line.split("\t") for line in (MODELS / f"{model}.tsv").read_text().splitlines())
    return {row[0]: [int(extent) for extent in row[3].split("x")] for row in rows if row[1:2] == ["parameter"]}


def average(output, inputs):
    files = [safe_open(path, "pt") for path in inputs]
    result = {}
    for name in files[0].keys():
        first = files[0].get_tensor(name)
        total = first.double()
        for file in files[1:]:
            total += file.get_tensor(name)
        result[name] = (total / len(files)).to(first.dtype)
    save_file(result, output, files[0].metadata())


def average_hdf5(output, inputs):
    files = [h5py.File(path) for path in inputs]
    with h5py.File(output, "w") as result:
        for name, first in files[0].items():
            total = first[()].astype("f8")
            for file in files[1:]:
                total += file[name][()]
            result[name] = (total / len(files)).astype(first.dtype)


def to_bfloat16(output, source):
    save_file({name: value.bfloat16() for name, value in load_file(source).items()}, output)


def to_hdf5(output, source, **options):
    with h5py.File(output, "w") as file:
        for name, value in load_file(source).items():
            file.create_dataset(name, data=value.numpy(), **options)


def from_hdf5(output, source):
    with h5py.File(source) as file:
        save_file({name: torch.from_numpy(value[()]) for name, value in file.items()}, output)


def diff(first, second):
    others = load_file(second)
    return {name: (int((value != others[name]).sum()), float((value - others[name]).abs().max()))
            for name, value in load_file(first).items()}


def measure(name, calls, work):
    samples = []
    for _ in range(3):
        dist.barrier()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        taken = torch.tensor(time.perf_counter() - start)
        dist.all_reduce(taken, dist.ReduceOp.MAX)
        samples.append(taken.item() / calls)
    if dist.get_rank() == 0:
        print(f"{name}\t{statistics.median(samples)}", flush=True)


def gathered(value):
    values = [None, None]
    dist.all_gather_object(values, value)
    return values


def gathered_rows(rows):
    sizes = [torch.tensor(0), torch.tensor(0)]
    dist.all_gather(sizes, torch.tensor(len(rows)))
    padded = [torch.empty(max(sizes), rows.shape[1]) for _ in sizes]
    dist.all_gather(padded, torch.nn.functional.pad(rows, (0, 0, 0, max(sizes) - len(rows))))
    return torch.cat([part[:size] for part, size in zip(padded, sizes)])


def train(rank, model, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=2)
    weights = {name: torch.ones(math.prod(shape)) for name, shape in shapes_of(model).items()}
    state = {part: {name: value.clone() for name, value in weights.items()} for part in ["weights", "m", "v"]}
    paths = iter(f"{folder}/{index}.safetensors" for index in range(3))
    measure("save", 1, lambda: dcp.save(state, checkpoint_id=f"{folder}/peer"))
    measure("resume", 1, lambda: dcp.load(state, checkpoint_id=f"{folder}/peer"))
    measure("export", 1, lambda: rank == 0 and save_file(weights, next(paths)))
    measure("load", 1, lambda: [weights[name].copy_(value) for name, value in load_file(f"{folder}/0.safetensors").items()])

    numbers = {f"loss{index}": rank + 0.5 for index in range(20)}
    ids, logits = list(range(1000, 11000)), torch.ones(4000 + rank, 1000)
    measure("probes: mean of 20 numbers", 200, lambda: dist.all_reduce(torch.tensor(list(numbers.values())) / 2))
    measure("probes: lists of 10,000", 20, lambda: sum(gathered(ids), []))
    measure("probes: tensors of 16 MB", 5, lambda: gathered_rows(logits))
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(train, sys.argv[1:], nprocs=2, start_method="fork")
