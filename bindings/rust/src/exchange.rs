//! Pull and push: all that a training step reads, and then all its gradients, in one exchange each.

use std::marker::PhantomData;
use std::ptr::null;

use crate::ffi::chars;
use crate::sys::{sw_lookup, sw_tensor};
use crate::{Ragged, Result, Table, Tensor, Variable};

constants! {
    /// How the rows of a bag become one. An empty bag gives zeros.
    pub enum Pooling {
        Sum = SW_POOLING_SUM,
        Mean = SW_POOLING_MEAN,
    }
}

constants! {
    /// What a table gives for a key without a row.
    pub enum Missing {
        Initial = SW_MISSING_INITIAL,
        Zeros = SW_MISSING_ZEROS,
        Error = SW_MISSING_ERROR,
    }
}

/// What to read of a [`Table`] or a [`Variable`]. Their `rows` and `bags` make one.
#[derive(Clone, Copy, Debug)]
#[must_use]
#[repr(transparent)]
pub struct Lookup<'a>(sw_lookup, PhantomData<&'a Tensor>);

impl<'a> Lookup<'a> {
    fn of(raw: sw_lookup) -> Self {
        Self(raw, PhantomData)
    }

    fn pooled(self, pooling: Pooling) -> Self {
        Self::of(sw_lookup { pooling: pooling as i32, ..self.0 })
    }

    /// Cuts flat keys into bags: `starts` has where each begins.
    pub fn offsets(self, starts: &'a Tensor) -> Self {
        Self::of(sw_lookup { offsets: starts.as_ptr(), ..self.0 })
    }

    /// Says that the offsets end with the number of keys, as Arrow's do.
    pub fn include_last_offset(self) -> Self {
        Self::of(sw_lookup { include_last_offset: 1, ..self.0 })
    }

    /// Multiplies each key's row in a sum.
    pub fn weights(self, weights: &'a Tensor) -> Self {
        Self::of(sw_lookup { weights: weights.as_ptr(), ..self.0 })
    }

    /// Chooses what a table gives for a key without a row.
    pub fn missing(self, missing: Missing) -> Self {
        Self::of(sw_lookup { missing: missing as i32, ..self.0 })
    }

    /// Names the feature, for messages.
    pub fn named(self, name: &'a str) -> Self {
        Self::of(sw_lookup { name: chars(name), name_size: name.len(), ..self.0 })
    }

    /// Reads it, with no push to follow.
    pub fn read(&self) -> Result<Tensor> {
        unsafe { make!(sw_lookup_read(null(), &self.0)) }
    }
}

impl Table {
    /// The keys' rows.
    pub fn rows<'a>(&'a self, keys: &'a Tensor) -> Lookup<'a> {
        Lookup::of(sw_lookup { table: self.as_ptr(), keys: keys.as_ptr(), ..Default::default() })
    }

    /// A row for each bag: the last axis of `keys`, unless [`Lookup::offsets`] cuts them.
    pub fn bags<'a>(&'a self, keys: &'a Tensor, pooling: Pooling) -> Lookup<'a> {
        self.rows(keys).pooled(pooling)
    }

    /// A row for each list of keys. [`Ragged::hash`] makes keys of strings.
    pub fn ragged_bags<'a>(&'a self, lists: &'a Ragged, pooling: Pooling) -> Result<Lookup<'a>> {
        Ok(self.bags(lists.keys()?, pooling).offsets(lists.offsets()).include_last_offset())
    }
}

impl Variable {
    /// All of it.
    pub fn whole(&self) -> Lookup<'_> {
        Lookup::of(sw_lookup { variable: self.as_ptr(), ..Default::default() })
    }

    /// The rows at `indices`.
    pub fn rows<'a>(&'a self, indices: &'a Tensor) -> Lookup<'a> {
        Lookup::of(sw_lookup { keys: indices.as_ptr(), ..self.whole().0 })
    }

    /// A row for each bag: the last axis of `indices`, unless [`Lookup::offsets`] cuts them.
    pub fn bags<'a>(&'a self, indices: &'a Tensor, pooling: Pooling) -> Lookup<'a> {
        self.rows(indices).pooled(pooling)
    }

    /// A row for each list of indices.
    pub fn ragged_bags<'a>(&'a self, lists: &'a Ragged, pooling: Pooling) -> Result<Lookup<'a>> {
        Ok(self.bags(lists.keys()?, pooling).offsets(lists.offsets()).include_last_offset())
    }
}

handle! {
    /// The values of a [`pull`], and where their keys went.
    pub struct Pulled(sw_pulled, sw_pulled_release)
}
debug!(Pulled);

impl Pulled {
    /// A tensor for each lookup. After a [`prefetch`], this waits for them.
    pub fn values(&self) -> Result<Vec<Tensor>> {
        unsafe { value!(sw_pulled_values(self.as_ptr())) }
    }

    /// Takes one optimizer step on each table and variable. There is a gradient, or none, for each
    /// lookup. All are checked before anything changes, and a pull can be pushed once.
    pub fn push(&self, gradients: &[Option<&Tensor>]) -> Result<()> {
        let gradients = pointers(gradients);
        unsafe { call!(sw_pulled_push(self.as_ptr(), null(), gradients.as_ptr(), gradients.len())) }
    }
}

fn pointers(gradients: &[Option<&Tensor>]) -> Vec<*const sw_tensor> {
    gradients.iter().map(|gradient| gradient.map_or(null(), |given| given.as_ptr())).collect()
}

/// Reads them all, with one round trip to the servers.
pub fn pull(lookups: &[Lookup]) -> Result<Pulled> {
    unsafe { make!(sw_pull(null(), lookups.as_ptr().cast(), lookups.len())) }
}

/// As [`pull`], but it only asks the servers, so that the caller can compute while they answer.
pub fn prefetch(lookups: &[Lookup]) -> Result<Pulled> {
    unsafe { make!(sw_prefetch(null(), lookups.as_ptr().cast(), lookups.len())) }
}

/// As [`Pulled::push`], without a pull.
pub fn push(lookups: &[Lookup], gradients: &[Option<&Tensor>]) -> Result<()> {
    let (count, gradients) = (lookups.len(), pointers(gradients));
    unsafe {
        call!(sw_push(null(), lookups.as_ptr().cast(), count, gradients.as_ptr(), gradients.len()))
    }
}
