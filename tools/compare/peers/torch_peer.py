"""PyTorch, on plain tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from tools.compare.arrays import (
    Array,
    TableForms,
    are_blocks,
    blocks,
    is_copy,
    is_uniform,
    matrix,
    measure_assign_add,
    measure_dataset,
    measure_packs,
    measure_table,
)
from tools.compare.timing import measure
from tools.compare.training import bag_rows, measure_step, step_rows
from tools.compare.workloads import (
    BATCH,
    BIG_DIM,
    BIG_KEYS,
    DATASET_ROWS,
    DIM,
    EPS,
    KEYS,
    RANDOM_COUNT,
    RATE,
    TABLES,
    Op,
    Wanted,
)


def run(wanted: Wanted) -> None:
    run_embeddings(wanted)
    run_tensors(wanted)


def run_embeddings(wanted: Wanted) -> None:
    """Its best form is one table for all features."""
    import torch

    torch.sparse.check_sparse_tensor_invariants.disable()

    def make_step(rows: int, dim: int, into_bags: Op) -> Op:
        table = torch.nn.EmbeddingBag.from_pretrained(
            torch.ones(rows, dim), freeze=False, mode="sum", sparse=True
        )
        optimizer = torch.optim.Adagrad(table.parameters(), RATE, eps=EPS)

        def step(batch: Any) -> Any:
            optimizer.zero_grad()
            pooled = table(into_bags(batch))
            pooled.backward(pooled.detach())
            optimizer.step()
            return pooled.detach()

        return step

    if "embed_step" in wanted:
        starts = torch.arange(TABLES)[:, None] * KEYS
        step = make_step(TABLES * KEYS, DIM, lambda batch: (batch + starts).view(-1, 1))
        measure_step("torch", "embed_step", step, torch.from_numpy(step_rows()))
    if "embed_bags" in wanted:
        step = make_step(BIG_KEYS, BIG_DIM, lambda batch: batch)
        measure_step("torch", "embed_bags", step, torch.from_numpy(bag_rows()))


def run_tensors(wanted: Wanted) -> None:
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    big = matrix()

    def pack_forms(array: Array, mesh: tuple[int, int]) -> dict[str, Op]:
        tensor = torch.from_numpy(array)
        return {"contiguous": lambda: [block.contiguous() for block in blocks(tensor, mesh)]}

    measure_packs("torch", wanted, pack_forms)
    if "gather_2d" in wanted:
        shards = [block.contiguous() for block in blocks(torch.from_numpy(big), (2, 4))]

        def gather(whole: Any) -> Any:
            for target, shard in zip(blocks(whole, (2, 4)), shards, strict=True):
                target.copy_(shard)
            return whole

        gathers = {
            "copy_": lambda: gather(torch.empty(big.shape)),
            "copy_, huge pages": lambda: gather(torch.from_numpy(np.empty_like(big))),
        }
        measure("torch", "gather_2d", gathers, lambda op: is_copy(op(), big))
    if "relayout" in wanted:
        by_rows = [block.clone() for block in blocks(torch.from_numpy(big), (8, 1))]
        forms = {
            "cat": lambda: [
                torch.cat(p) for p in zip(*(s.chunk(8, 1) for s in by_rows), strict=True)
            ]
        }
        measure("torch", "relayout", forms, lambda op: are_blocks(op(), big, (1, 8)))
    if "random_uniform" in wanted:  # On a CPU this generator is not counter-based.
        forms = {"mt19937": lambda: torch.rand(RANDOM_COUNT)}
        measure("torch", "random_uniform", forms, is_uniform)

    def table_forms(table: Any, updates: Any) -> TableForms:
        scatters = {"index_add_": lambda rows: table.index_add_(0, rows, updates)}
        return table.numpy, scatters, {"index_select": lambda rows: table.index_select(0, rows)}

    measure_table("torch", wanted, torch.tensor, table_forms)
    if "assign_add_small" in wanted:
        value, ones = torch.zeros(16), torch.ones(16)
        measure_assign_add("torch", {"add_": lambda: value.add_(ones)}, value.numpy)

    def dataset_forms(images: Array, labels: Array) -> dict[str, Op]:
        data = TensorDataset(torch.from_numpy(images), torch.from_numpy(labels))
        return {
            "DataLoader": DataLoader(data, BATCH, shuffle=True).__iter__,
            "gather per batch": lambda: DataLoader(
                data, None, sampler=torch.randperm(DATASET_ROWS).split(BATCH)
            ),
        }

    if "dataset_batches" in wanted:
        measure_dataset("torch", dataset_forms)
