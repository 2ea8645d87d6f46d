"""Synchronous training with torch.distributed, which stops and goes on with any number of processes.

    torchrun --nproc-per-node 2 examples/distributed_torch.py demo/docstrings.tfrecord FOLDER [LAST_STEP]

Whoever reaches its ports can join the run, so keep it on a private network.
"""

import sys
from itertools import islice
from pathlib import Path

import tensorflow as tf
import torch
import torch.distributed as dist

import tfgraph as tg

GLOBAL_BATCH = 24
files, checkpoint = sys.argv[1], Path(sys.argv[2], "state.pt")
last_step = int(sys.argv[3]) if len(sys.argv) > 3 else sys.maxsize

tf.config.set_visible_devices([], "GPU")
dist.init_process_group("gloo")
source = tg.read(files)
prep = tg.Pipeline(tg.Select("tokens", "label"), tg.Pad("tokens")).compile(source.schema)

model, done = torch.nn.Embedding.from_pretrained(torch.zeros(50_000, 1), freeze=False), 0
if checkpoint.exists():
    state = torch.load(checkpoint)
    model.load_state_dict(state["model"])
    done = state["done"]
parallel = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), 1.0)

batches = prep.dataset(
    source,
    batch_size=GLOBAL_BATCH // dist.get_world_size(),
    shuffle=True,
    seed=1,
    epochs=2,
    repeatable=True,
    num_shards=dist.get_world_size(),
    shard_index=dist.get_rank(),
    shard_by="batch",
    start_batch=done,
).as_torch_iterator()

for batch in islice(batches, max(last_step - done, 0)):
    mask, labels = batch["tokens_mask"], batch["label"].float()
    logits = (parallel(batch["tokens"])[..., 0] * mask).sum(1) / mask.sum(1).clamp(min=1)
    # A process may have no rows of an epoch's last batch, so this is no mean of its own.
    total = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
    loss = total / (GLOBAL_BATCH / dist.get_world_size())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    done += 1
    print(f"Step {done}, rank {dist.get_rank()}: loss {loss.item():.4f}")

if dist.get_rank() == 0:
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    torch.save({"model": model.state_dict(), "done": done}, checkpoint)
dist.destroy_process_group()
