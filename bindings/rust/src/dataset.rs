//! Datasets, and iterators that can be saved and resumed.

mod columns;

use std::marker::PhantomData;
use std::ptr::null;
use std::sync::{Mutex, PoisonError};

pub use columns::{ArrowOptions, Part};

use crate::ffi::{handles, signed};
use crate::value::RawValue;
use crate::{Code, FromValue, Function, Result, Value, sys};

/// How many elements a dataset has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cardinality {
    /// Exactly this many.
    Finite(usize),
    /// It never ends.
    Infinite,
    /// Only a pass would tell.
    Unknown,
}

constants! {
    /// What one worker of several reads.
    pub enum AutoShardPolicy {
        Auto = SW_AUTO_SHARD_AUTO,
        Off = SW_AUTO_SHARD_OFF,
        Data = SW_AUTO_SHARD_DATA,
        File = SW_AUTO_SHARD_FILE,
    }
}

handle! {
    /// An immutable pipeline whose elements are nests of tensors, strings and lists. Each stage
    /// makes a new one.
    pub struct Dataset(sw_dataset, sw_dataset_release)
}
display!(Dataset, sw_dataset_to_string);

impl Dataset {
    /// Element `i` is `arrays`, a nest of columns, with each replaced by its row `i`.
    pub fn from_numpy(arrays: impl Into<Value>) -> Result<Self> {
        unsafe { make!(sw_dataset_from_numpy(RawValue::new(arrays)?.as_ptr())) }
    }

    /// The same over `.npy` files: a nest with a path, or a list of paths, for each tensor.
    pub fn from_npy(paths: impl Into<Value>) -> Result<Self> {
        unsafe { make!(sw_dataset_from_npy(RawValue::new(paths)?.as_ptr())) }
    }

    /// The `i64` scalars from `start` up to but without `stop`.
    pub fn range(start: i64, stop: i64, step: i64) -> Result<Self> {
        unsafe { make!(sw_dataset_range(start, stop, step)) }
    }

    /// The items of the iterator that `open` makes for each pass. To be resumed or sharded, it must
    /// always give the same ones.
    pub fn from_generator<I, T>(open: impl Fn() -> I + Send + Sync + 'static) -> Result<Self>
    where
        I: Iterator<Item = Result<T>> + Send + 'static,
        T: Into<Value>,
    {
        let open = Function::new(move |()| {
            let items = Mutex::new(open());
            Function::new(move |()| {
                items.lock().unwrap_or_else(PoisonError::into_inner).next().transpose()
            })
        })?;
        unsafe { make!(sw_dataset_from_generator(open.as_ptr(), null())) }
    }

    /// Tuples of one element of each dataset, until the shortest ends.
    pub fn zip(datasets: &[Self]) -> Result<Self> {
        let datasets = handles(datasets, Self::as_ptr);
        unsafe { make!(sw_dataset_zip(datasets.as_ptr(), datasets.len())) }
    }

    /// These elements, then those of `other`.
    pub fn concatenate(&self, other: &Self) -> Result<Self> {
        unsafe { make!(sw_dataset_concatenate(self.as_ptr(), other.as_ptr())) }
    }

    /// Stacks runs of `size` elements along a new first axis.
    pub fn batch(&self, size: usize, drop_remainder: bool) -> Result<Self> {
        unsafe { make!(sw_dataset_batch(self.as_ptr(), signed(size), drop_remainder.into())) }
    }

    /// The rows of each element.
    pub fn unbatch(&self) -> Result<Self> {
        unsafe { make!(sw_dataset_unbatch(self.as_ptr())) }
    }

    /// The elements whose position is `index` modulo `num_shards`.
    pub fn shard(&self, num_shards: usize, index: usize) -> Result<Self> {
        unsafe { make!(sw_dataset_shard(self.as_ptr(), signed(num_shards), signed(index))) }
    }

    /// One worker's part, chosen by `policy`.
    pub fn auto_shard(
        &self,
        policy: AutoShardPolicy,
        num_workers: usize,
        index: usize,
    ) -> Result<Self> {
        unsafe {
            make!(sw_dataset_auto_shard(
                self.as_ptr(),
                policy as i32,
                signed(num_workers),
                signed(index)
            ))
        }
    }

    /// One worker's steps: tuples with a piece of a batch for each of its replicas. With
    /// `equal_steps`, a worker that runs out of batches goes on with empty ones until all have.
    pub fn distribute(
        &self,
        policy: AutoShardPolicy,
        num_workers: usize,
        index: usize,
        replicas_per_worker: usize,
        equal_steps: bool,
    ) -> Result<Self> {
        let [workers, index, replicas] = [num_workers, index, replicas_per_worker].map(signed);
        let options = sys::sw_distribute_options {
            policy: policy as i32,
            equal_steps: equal_steps.into(),
            ..Default::default()
        };
        unsafe {
            make!(sw_dataset_distribute_with_options(
                self.as_ptr(),
                workers,
                index,
                replicas,
                &options
            ))
        }
    }

    /// The first `count` elements.
    pub fn take(&self, count: usize) -> Result<Self> {
        unsafe { make!(sw_dataset_take(self.as_ptr(), signed(count))) }
    }

    /// All but the first `count` elements.
    pub fn skip(&self, count: usize) -> Result<Self> {
        unsafe { make!(sw_dataset_skip(self.as_ptr(), signed(count))) }
    }

    /// `count` passes, or endless ones. Each is shuffled anew.
    pub fn repeat(&self, count: Option<usize>) -> Result<Self> {
        unsafe { make!(sw_dataset_repeat(self.as_ptr(), count.map_or(-1, signed))) }
    }

    /// Pass number `epoch` of a repeat, alone.
    pub fn epoch(&self, epoch: usize) -> Result<Self> {
        unsafe { make!(sw_dataset_epoch(self.as_ptr(), signed(epoch))) }
    }

    /// Tuples of a count from `start` and an element.
    pub fn enumerate(&self, start: i64) -> Result<Self> {
        unsafe { make!(sw_dataset_enumerate(self.as_ptr(), start)) }
    }

    /// A permutation fixed by `seed`. After a filter or a generator it needs a `buffer_size`.
    pub fn shuffle(&self, seed: i64, buffer_size: Option<usize>) -> Result<Self> {
        unsafe { make!(sw_dataset_shuffle(self.as_ptr(), seed, buffer_size.map_or(0, signed))) }
    }

    /// The results of `body`, whose arguments are a tuple's items, or any other element alone.
    ///
    /// For a dataset that goes to workers, use [`map_with`](Self::map_with) and a named function.
    pub fn map<A: FromValue, R: Into<Value>>(
        &self,
        body: impl Fn(A) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.map_with(&Function::new(body)?, ())
    }

    /// The results of `function`, checked against a nest of specs; with `()`, an extra call learns
    /// them when they are needed.
    pub fn map_with(&self, function: &Function, element_spec: impl Into<Value>) -> Result<Self> {
        let element_spec = RawValue::new(element_spec)?;
        unsafe { make!(sw_dataset_map(self.as_ptr(), function.as_ptr(), element_spec.as_ptr())) }
    }

    /// As [`map_with`](Self::map_with), on `calls` threads. The results keep their order.
    pub fn map_parallel(
        &self,
        function: &Function,
        element_spec: impl Into<Value>,
        calls: usize,
    ) -> Result<Self> {
        let element_spec = RawValue::new(element_spec)?;
        let options = sys::sw_map_options {
            element_spec: element_spec.as_ptr(),
            num_parallel_calls: signed(calls),
            ..Default::default()
        };
        unsafe { make!(sw_dataset_map_with_options(self.as_ptr(), function.as_ptr(), &options)) }
    }

    /// Skips the elements that fail, up to `max_errors` in each pass.
    pub fn ignore_errors(&self, max_errors: Option<usize>) -> Result<Self> {
        unsafe { make!(sw_dataset_ignore_errors(self.as_ptr(), max_errors.map_or(-1, signed))) }
    }

    /// The elements that `predicate` accepts. Its arguments are as in [`map`](Self::map).
    pub fn filter<A: FromValue>(
        &self,
        predicate: impl Fn(A) -> Result<bool> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.filter_with(&Function::new(predicate)?)
    }

    /// The same with a function, which can travel if it is named.
    pub fn filter_with(&self, predicate: &Function) -> Result<Self> {
        unsafe { make!(sw_dataset_filter(self.as_ptr(), predicate.as_ptr())) }
    }

    /// The same elements, computed up to `count` ahead by another thread.
    pub fn prefetch(&self, count: usize) -> Result<Self> {
        unsafe { make!(sw_dataset_prefetch(self.as_ptr(), signed(count))) }
    }

    /// The number of elements.
    pub fn cardinality(&self) -> Result<Cardinality> {
        let count: i64 = unsafe { make!(sw_dataset_cardinality(self.as_ptr())) }?;
        Ok(match usize::try_from(count) {
            Ok(count) => Cardinality::Finite(count),
            Err(_) if count == sys::SW_CARDINALITY_INFINITE.into() => Cardinality::Infinite,
            Err(_) => Cardinality::Unknown,
        })
    }

    /// A nest of [`TensorSpec`](crate::TensorSpec)s that describes the elements.
    pub fn element_spec<T: FromValue>(&self) -> Result<T> {
        unsafe { value!(sw_dataset_element_spec(self.as_ptr())) }
    }

    /// The element at `index`.
    pub fn at<T: FromValue>(&self, index: usize) -> Result<T> {
        unsafe { value!(sw_dataset_at(self.as_ptr(), signed(index))) }
    }

    /// A position at the start, which can be saved.
    pub fn iterate(&self) -> Result<DatasetIterator> {
        unsafe { make!(sw_dataset_iterate(self.as_ptr())) }
    }

    /// One pass over the elements. See [`DatasetIterator::elements`].
    pub fn elements<T: FromValue>(&self) -> Result<Elements<T>> {
        Ok(self.iterate()?.elements())
    }
}

handle! {
    /// A position in a dataset, which its clones share.
    pub struct DatasetIterator(sw_iterator, sw_iterator_release)
}
debug!(DatasetIterator);

impl DatasetIterator {
    /// The next element. The end is [`Code::OutOfRange`], so that `?` ends a scheduled function.
    pub fn get_next<T: FromValue>(&self) -> Result<T> {
        unsafe { value!(sw_iterator_next(self.as_ptr(), null())) }
    }

    /// The remaining elements, as a Rust iterator that advances this position. It ends after an
    /// error, which leaves the position at the element that could not be read.
    pub fn elements<T: FromValue>(&self) -> Elements<T> {
        Elements { iterator: Some(self.clone()), item: PhantomData }
    }

    /// How many elements [`Dataset::ignore_errors`] has skipped so far.
    pub fn ignored_errors(&self) -> Result<usize> {
        let count: i64 = unsafe { make!(sw_iterator_ignored_errors(self.as_ptr())) }?;
        Ok(count as usize)
    }

    /// The position, as a few bytes.
    pub fn save(&self) -> Result<Vec<u8>> {
        unsafe { value!(sw_iterator_save(self.as_ptr())) }
    }

    /// Moves to a position that was saved over the same dataset.
    pub fn restore(&self, state: &[u8]) -> Result<()> {
        unsafe { call!(sw_iterator_restore(self.as_ptr(), state.as_ptr().cast(), state.len())) }
    }
}

/// What [`DatasetIterator::elements`] returns.
#[derive(Debug)]
pub struct Elements<T> {
    iterator: Option<DatasetIterator>,
    item: PhantomData<fn() -> T>,
}

impl<T: FromValue> Iterator for Elements<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let element = self.iterator.as_ref()?.get_next();
        let Err(error) = element else {
            return Some(element);
        };
        self.iterator = None;
        (error.code() != Code::OutOfRange).then_some(Err(error))
    }
}
