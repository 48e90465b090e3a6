//! Embedding tables.

use std::collections::BTreeMap;
use std::ptr::{null, null_mut};

use crate::ffi::{Output, chars, signed};
use crate::sys::sw_table_options;
use crate::value::RawValue;
use crate::{DType, Distribution, Error, Optimizer, Result, Strings, Tensor, Value, push};

/// How to make a [`Table`]. `docs/tables.md` explains each choice.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TableOptions {
    name: String,
    optimizer: Option<Optimizer>,
    initializer: Value,
    dtype: Option<DType>,
    min_count: Option<usize>,
    ttl: Option<usize>,
    max_rows: Option<usize>,
}

impl TableOptions {
    /// The name that messages and the status use.
    pub fn name(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// Without one, the table takes no gradients.
    pub fn optimizer(self, optimizer: &Optimizer) -> Self {
        Self { optimizer: Some(optimizer.clone()), ..self }
    }

    /// What a key without a row reads as: a number, or a [`random_initializer`]. By default a small
    /// normal.
    pub fn initializer(self, initializer: impl Into<Value>) -> Self {
        Self { initializer: initializer.into(), ..self }
    }

    /// A float of 16, 32 or 64 bits, in place of float32.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// A push makes a row once its key has occurred this often.
    pub fn min_count(self, count: usize) -> Self {
        Self { min_count: Some(count), ..self }
    }

    /// A row is evicted after this many pushes without it.
    pub fn ttl(self, pushes: usize) -> Self {
        Self { ttl: Some(pushes), ..self }
    }

    /// Past this many rows, those that were updated longest ago are evicted.
    pub fn max_rows(self, rows: usize) -> Self {
        Self { max_rows: Some(rows), ..self }
    }

    pub(crate) fn with_raw<T>(
        &self,
        call: impl FnOnce(&sw_table_options) -> Result<T>,
    ) -> Result<T> {
        if [self.min_count, self.ttl, self.max_rows].contains(&Some(0)) {
            return Err(Error::invalid("min_count, ttl and max_rows must be positive"));
        }
        let initializer = RawValue::new(&self.initializer)?;
        call(&sw_table_options {
            name: chars(&self.name),
            name_size: self.name.len(),
            optimizer: self.optimizer.as_ref().map_or(null(), |optimizer| optimizer.0.as_ptr()),
            initializer: initializer.as_ptr(),
            min_count: self.min_count.map_or(0, signed),
            ttl: self.ttl.map_or(0, signed),
            max_rows: self.max_rows.map_or(0, signed),
            dtype: self.dtype.map_or(0, |dtype| dtype as i32),
            ..Default::default()
        })
    }
}

/// An initializer for a table or a variable. `first` and `second` are a uniform's bounds, or a
/// normal's mean and standard deviation.
pub fn random_initializer(
    distribution: Distribution,
    seed: [i64; 2],
    first: f64,
    second: f64,
) -> Result<Value> {
    let (first, second) = (RawValue::new(first)?, RawValue::new(second)?);
    let (first, second) = (first.as_ptr(), second.as_ptr());
    unsafe { make!(sw_random_initializer(distribution as i32, seed.as_ptr(), 2, first, second)) }
}

/// How a table stands, over all its shards.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TableStatus {
    /// The keys that have a row.
    pub rows: usize,
    /// The same for each shard.
    pub shard_sizes: Vec<usize>,
    /// The keys that have a count, and no row yet.
    pub counted: usize,
    /// Of memory.
    pub bytes: usize,
    /// The rows that pushes have made.
    pub admissions: usize,
    /// The rows that `ttl` and `max_rows` have ended.
    pub evictions: usize,
    /// The pushes that it has taken.
    pub steps: i64,
    /// None without an optimizer.
    pub learning_rate: Option<f64>,
}

handle! {
    /// A map from any 64-bit key to a row, in this process or on parameter servers. Keys are a
    /// tensor of integers, of any shape.
    pub struct Table(sw_table, sw_table_release)
}
debug!(Table);

impl Table {
    /// An empty table in this process, whose rows have `dim` elements.
    pub fn new(dim: usize, options: &TableOptions) -> Result<Self> {
        options.with_raw(|raw| unsafe { make!(sw_table_create(signed(dim), raw)) })
    }

    /// The keys' rows. One without a row gives its initial row, and gets none.
    pub fn lookup(&self, keys: &Tensor) -> Result<Tensor> {
        self.rows(keys).read()
    }

    /// Takes one optimizer step on the keys' rows. Gradients of repeated keys are summed first.
    pub fn apply_gradients(&self, gradients: &Tensor, keys: &Tensor) -> Result<()> {
        push(&[self.rows(keys)], &[Some(gradients)])
    }

    /// Sets the keys' rows, making those that are absent.
    pub fn assign(&self, keys: &Tensor, rows: &Tensor) -> Result<()> {
        unsafe { call!(sw_table_assign(self.as_ptr(), null(), keys.as_ptr(), rows.as_ptr())) }
    }

    /// Removes the keys' rows, slots and counts.
    pub fn remove(&self, keys: &Tensor) -> Result<()> {
        unsafe { call!(sw_table_remove(self.as_ptr(), null(), keys.as_ptr())) }
    }

    /// Whether each key has a row.
    pub fn contains(&self, keys: &Tensor) -> Result<Tensor> {
        unsafe { make!(sw_table_contains(self.as_ptr(), null(), keys.as_ptr())) }
    }

    /// All keys, as rising `i64`, and a copy of their rows.
    pub fn export(&self) -> Result<(Tensor, Tensor)> {
        let mut keys = null_mut();
        unsafe {
            let rows = make!(sw_table_export(self.as_ptr(), null(), &raw mut keys))?;
            Ok((Tensor::adopt(keys)?, rows))
        }
    }

    /// A copy of each of the optimizer's slots, in the order of [`export`](Self::export).
    pub fn slots(&self) -> Result<BTreeMap<String, Tensor>> {
        unsafe { value!(sw_table_slots(self.as_ptr(), null())) }
    }

    /// Sets the optimizer's rate for later steps.
    pub fn set_learning_rate(&self, rate: f64) -> Result<()> {
        unsafe { call!(sw_table_set_learning_rate(self.as_ptr(), null(), rate)) }
    }

    /// Asks all its shards how they stand.
    pub fn status(&self) -> Result<TableStatus> {
        let status: Value = unsafe { make!(sw_table_status(self.as_ptr(), null())) }?;
        Ok(TableStatus {
            rows: status.field("rows")?,
            shard_sizes: status.field("shard_sizes")?,
            counted: status.field("counted")?,
            bytes: status.field("bytes")?,
            admissions: status.field("admissions")?,
            evictions: status.field("evictions")?,
            steps: status.field("steps")?,
            learning_rate: status.field("learning_rate")?,
        })
    }

    /// The elements of a row.
    pub fn dim(&self) -> Result<usize> {
        self.describe()?.field("dim")
    }

    /// Their type.
    pub fn dtype(&self) -> Result<DType> {
        DType::known(self.describe()?.field::<i64>("dtype")? as i32)
    }

    /// What it was made with: the dict of `sw_table_describe`.
    pub fn describe(&self) -> Result<Value> {
        unsafe { make!(sw_table_describe(self.as_ptr())) }
    }
}

/// A key for each string: the XXH3-64 of its bytes, as `i64`.
pub fn hash_strings(strings: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Tensor> {
    Strings::binary(strings)?.hash()
}
