"""One of two ranks that train with FSDP, and save in each of PyTorch's ways.

usage: two_ranks.py RANK
"""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

rank = int(sys.argv[1])
dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
mesh = init_device_mesh("cpu", (2,))
torch.manual_seed(1)

# The last layer has fewer rows than there are ranks.
layers = torch.nn.Linear(6, 5), torch.nn.BatchNorm1d(5), torch.nn.Linear(5, 1)
model = fully_shard(torch.nn.Sequential(*layers), mesh=mesh)
optimizer = torch.optim.AdamW(model.parameters())
model(torch.randn(4, 6)).sum().backward()
optimizer.step()
weights, moments = get_state_dict(model, optimizer)
dcp.save({"model": weights, "optimizer": moments, "step": 7}, checkpoint_id="step-7")
whole, _ = get_state_dict(model, optimizer, options=StateDictOptions(full_state_dict=True))

cubes = {f"by{axis}": torch.randn(7, 301, 403) for axis in range(3)}
cut = {name: distribute_tensor(cube, mesh, [Shard(int(name[-1]))]) for name, cube in cubes.items()}
dcp.save(cut, checkpoint_id="cubes")
dcp.save(cut, storage_writer=dcp.HuggingFaceStorageWriter("hub", save_distributed=True))
if rank == 0:
    torch.save(whole, "whole.pt")
    torch.save(cubes, "cubes.pt")
dist.barrier()
# Gloo may abort while Python shuts down.
os._exit(0)
