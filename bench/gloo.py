"""Times PyTorch's Gloo on the contiguous float32 cases of the sweep that bench/run has just made, and prints allsync's gain.

    torchrun --nproc-per-node RANKS bench/gloo.py
"""

import collections
import json
import pathlib
import statistics
import time

import torch
import torch.distributed as dist

RUNS = pathlib.Path(__file__).resolve().parent.parent / "build" / "bench" / "runs.json"


def time_gloo(collective, size):
    rank, ranks = dist.get_rank(), dist.get_world_size()
    whole = torch.empty(-(-size // (4 * ranks)) * ranks)
    part = torch.empty(len(whole) // ranks)
    call, result, expected = {
        "allreduce": (lambda: dist.all_reduce(whole), whole, ranks),
        "reduce": (lambda: dist.reduce(whole, 0), whole, ranks),
        "reduce_scatter": (lambda: dist.reduce_scatter_tensor(part, whole), part, ranks),
        "broadcast": (lambda: dist.broadcast(whole, 0), whole, 1),
        "allgather": (lambda: dist.all_gather_into_tensor(whole, part), whole, 2),
        "gather": (lambda: dist.gather(part, list(whole.chunk(ranks)) if rank == 0 else None), whole, 2),
    }[collective]
    samples = []
    for _ in range(23 if size < 1 << 24 else 7):
        whole.fill_(1)
        part.fill_(2)
        dist.barrier()
        start = time.perf_counter()
        call()
        taken = torch.tensor(time.perf_counter() - start)
        dist.all_reduce(taken, dist.ReduceOp.MAX)
        samples.append(taken.item() * 1e6)
    assert rank != 0 or bool((result == expected).all()), f"Gloo's {collective} gave a wrong result"
    return statistics.median(samples[2:])


def main():
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    ours = collections.defaultdict(list)
    for run in json.loads(RUNS.read_text()):
        assert run["ranks"] == dist.get_world_size(), f"the sweep had {run['ranks']} ranks"
        for row in run["rows"]:
            collective, *kind = row["subject"].split()
            if row["table"] == "sweep" and kind in (["float32", "contiguous"], ["float32", "sum", "contiguous"]):
                ours[collective, row["bytes"]].append(row["microseconds"]["allsync"])
    for (collective, size), times in sorted(ours.items()):
        theirs = time_gloo(collective, size)
        if dist.get_rank() == 0:
            print(f"{collective:15} {size:11} B: Gloo {theirs:10.0f} us, {theirs / statistics.median(times):7.1f}x", flush=True)
    dist.destroy_process_group()


main()
