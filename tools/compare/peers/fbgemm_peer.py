"""FBGEMM's table-batched embeddings, which TorchRec runs on. It gets row numbers, not keys."""

from __future__ import annotations

from typing import Any

from tools.compare.training import bag_rows, measure_step, step_rows
from tools.compare.workloads import (
    BAG,
    BIG_DIM,
    BIG_KEYS,
    DIM,
    EPS,
    KEYS,
    RATE,
    STEP_BATCH,
    TABLES,
    Op,
    Wanted,
)


def make_tables(count: int, rows: int, dim: int, optimizer: str = "EXACT_ADAGRAD") -> Any:
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as batched

    tables = batched.SplitTableBatchedEmbeddingBagsCodegen(
        [(rows, dim, batched.EmbeddingLocation.HOST, batched.ComputeDevice.CPU)] * count,
        optimizer=batched.OptimType[optimizer],
        learning_rate=RATE,
        eps=EPS,
        device="cpu",
    )
    tables.init_embedding_weights_uniform(1, 1)
    return tables


def run(wanted: Wanted) -> None:
    import torch

    def make_step(count: int, rows: int, dim: int, bag: int) -> Op:
        tables, offsets = make_tables(count, rows, dim), torch.arange(count * STEP_BATCH + 1) * bag

        def step(batch: Any) -> Any:
            pooled = tables(batch.view(-1), offsets)
            pooled.backward(pooled.detach())
            return pooled.detach()

        return step

    if "embed_step" in wanted:
        step = make_step(TABLES, KEYS, DIM, 1)
        measure_step("fbgemm", "embed_step", step, torch.from_numpy(step_rows()))
    if "embed_bags" in wanted:
        step = make_step(1, BIG_KEYS, BIG_DIM, BAG)
        measure_step("fbgemm", "embed_bags", step, torch.from_numpy(bag_rows()))
