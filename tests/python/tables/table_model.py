"""Optimizers and tables as plainly as they can be written: float64 formulas, and dictionaries."""

import numpy as np

import shardwise as sw

OPTIMIZERS = [
    sw.SGD(0.05),
    sw.SGD(0.05, momentum=0.9, weight_decay=0.01),
    sw.Adagrad(0.1, eps=1e-3, initial_accumulator=0.2),
    sw.Adagrad(0.1, row_wise=True),
    sw.Adam(0.02, betas=(0.8, 0.95), eps=1e-2, weight_decay=0.1),
    sw.Ftrl(0.2, l1=0.5, l2=0.1),
]


def fresh_slots(optimizer, shape):
    """Returns the slots of one row."""
    match optimizer:
        case sw.SGD():
            return {"momentum": np.zeros(shape)} if optimizer.momentum else {}
        case sw.Adam():
            return {"first_moment": np.zeros(shape), "second_moment": np.zeros(shape)}
        case sw.Adagrad():
            shape = () if optimizer.row_wise else shape
            return {"accumulator": np.full(shape, optimizer.initial_accumulator)}
    return {"accumulator": np.full(shape, optimizer.initial_accumulator), "linear": np.zeros(shape)}


def stepped(optimizer, lr, step, w, slots, g, whole=False):
    """Returns a row after step number `step`, and changes its slots."""
    match optimizer:
        case sw.SGD():
            g = g + optimizer.weight_decay * w
            if optimizer.momentum:
                g = slots["momentum"] = optimizer.momentum * slots["momentum"] + g
            return w - lr * g
        case sw.Adagrad():
            slots["accumulator"] = slots["accumulator"] + (
                np.mean(g * g) if optimizer.row_wise else g * g
            )
            return w - lr * g / (np.sqrt(slots["accumulator"]) + optimizer.eps)
        case sw.Adam():
            first, second = optimizer.betas
            m = slots["first_moment"] = first * slots["first_moment"] + (1 - first) * g
            v = slots["second_moment"] = second * slots["second_moment"] + (1 - second) * g * g
            correction = np.sqrt(1 - second**step)
            below = np.sqrt(v) / correction + optimizer.eps / (1 if whole else correction)
            return w * (1 - lr * optimizer.weight_decay) - lr * m / (1 - first**step) / below
    before = slots["accumulator"]
    after = slots["accumulator"] = before + g * g
    z = slots["linear"] = slots["linear"] + g - (np.sqrt(after) - np.sqrt(before)) / lr * w
    return (
        -np.sign(z)
        * np.maximum(abs(z) - optimizer.l1, 0)
        / (np.sqrt(after) / lr + 2 * optimizer.l2)
    )


def summed(keys, gradients):
    """Returns each key's number of occurrences and the sum of its gradients."""
    sums = {}
    for key, gradient in zip(keys.tolist(), gradients, strict=True):
        count, total = sums.get(key, (0, 0.0))
        sums[key] = count + 1, total + gradient.astype(np.float64)
    return sums


def shard_of(key, shards):
    """The hash is part of the wire, so it is written out again here."""
    bits = key % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return (bits ^ bits >> 31) * shards >> 64


class TableModel:
    def __init__(self, initial, optimizer, shards, min_count=1, ttl=None, max_rows=None):
        self.initial, self.optimizer, self.lr, self.shards = (
            initial,
            optimizer,
            optimizer.lr,
            shards,
        )
        self.min_count, self.ttl, self.max_rows = min_count, ttl, max_rows
        self.rows, self.slots, self.counts, self.times = {}, {}, {}, {}
        self.steps = self.admissions = self.evictions = 0

    def lookup(self, keys):
        return np.array([self.rows.get(key, self.initial(key)) for key in keys.tolist()])

    def _put(self, key, row):
        self.counts.pop(key, None)
        self.slots.setdefault(key, fresh_slots(self.optimizer, row.shape))
        self.rows[key], self.times[key] = row, self.steps

    def assign(self, keys, rows):
        for key, row in zip(keys.tolist(), rows, strict=True):
            self._put(key, row)
        self._evict_excess()

    def remove(self, keys):
        for key in keys:
            for held in (self.rows, self.slots, self.counts, self.times):
                held.pop(int(key), None)

    def apply_gradients(self, gradients, indices):
        self.steps += 1
        for key, (count, gradient) in summed(indices, gradients).items():
            self.times[key] = self.steps
            if key not in self.rows:
                self.counts[key] = self.counts.get(key, 0) + count
                if self.counts[key] < self.min_count:
                    continue
                self._put(key, self.initial(key))
                self.admissions += 1
            self.rows[key] = stepped(
                self.optimizer, self.lr, self.steps, self.rows[key], self.slots[key], gradient
            )
        self._evict(
            [k for k, time in self.times.items() if self.ttl and self.steps - time >= self.ttl]
        )
        self._evict_excess()

    def set_learning_rate(self, rate):
        self.lr = rate

    def _evict(self, keys):
        self.evictions += sum(key in self.rows for key in keys)
        self.remove(keys)

    def _evict_excess(self):
        for shard in range(self.shards) if self.max_rows else ():
            own = sorted((self.times[k], k) for k in self.rows if shard_of(k, self.shards) == shard)
            self._evict([key for _, key in own[: -(self.max_rows // self.shards)]])

    def check(self, table):
        keys, rows = table.export()
        assert keys.tolist() == sorted(self.rows)
        for got, key in zip(rows, keys.tolist(), strict=True):
            np.testing.assert_allclose(got, self.rows[key], rtol=1e-9, atol=1e-12)
        for name, slot in table.slots().items():
            for got, key in zip(slot, keys.tolist(), strict=True):
                np.testing.assert_allclose(got, self.slots[key][name], rtol=1e-9, atol=1e-12)
        shards = [shard_of(key, self.shards) for key in self.rows]
        assert table.status() | {"bytes": 0} == {
            "rows": len(self.rows),
            "shard_sizes": [shards.count(shard) for shard in range(self.shards)],
            "counted": len(self.counts),
            "bytes": 0,
            "admissions": self.admissions,
            "evictions": self.evictions,
            "steps": self.steps,
            "learning_rate": self.lr,
        }


def contents(holder):
    """Returns all that a table or a variable holds, as bytes that can be compared."""
    arrays = [*holder.export()] if isinstance(holder, sw.Table) else [holder.read_value()]
    arrays += holder.slots().values()
    return [array.tobytes() for array in arrays], holder.steps, holder.learning_rate
