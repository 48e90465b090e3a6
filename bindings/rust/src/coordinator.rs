//! Running functions on a cluster's workers, with variables on its parameter servers.

mod options;

use std::path::Path;
use std::ptr::null;
use std::time::Duration;

pub use options::{CoordinatorBuilder, CoordinatorOptions, PlacementOptions, Updates};

use crate::ffi::{FOREVER, chars, path_bytes, signed};
use crate::sys::{sw_per_worker_dataset_options, sw_placement_options};
use crate::value::RawValue;
use crate::{
    Cluster, DType, Dataset, DatasetIterator, Error, FromValue, Function, Result, SaveOptions,
    Saving, Table, TableOptions, Tensor, Value, Variable,
};

/// What [`Coordinator::check_copies`] has compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CopyCounts {
    /// Of all variables and tables.
    pub shards: usize,
    /// Of all those shards.
    pub copies: usize,
}

fn count_of_shards(shards: Option<usize>) -> Result<i64> {
    match shards {
        Some(0) => Err(Error::invalid("the number of shards must be positive")),
        _ => Ok(shards.map_or(0, signed)),
    }
}

handle! {
    /// Schedules functions on workers. A function may run twice, but one attempt commits: its
    /// updates and its draws from iterators count together, once.
    ///
    /// Code never travels, so a function must be [registered](Function::register) in the workers.
    pub struct Coordinator(sw_coordinator, sw_coordinator_release)
}
debug!(Coordinator);

impl Coordinator {
    /// Starts connecting to `cluster`, without waiting.
    pub fn new(cluster: &Cluster) -> Result<Self> {
        Self::with_options(cluster, &CoordinatorOptions::default())
    }

    /// The same, with options.
    pub fn with_options(cluster: &Cluster, options: &CoordinatorOptions) -> Result<Self> {
        Self::builder().options(options).connect(cluster)
    }

    /// For options and budgets together.
    pub fn builder() -> CoordinatorBuilder {
        CoordinatorBuilder::default()
    }

    /// Queues a call with a tuple of arguments. Waits only while the queue is full.
    pub fn schedule(
        &self,
        function: &Function,
        arguments: impl Into<Value>,
    ) -> Result<RemoteValue> {
        let arguments = RawValue::arguments(arguments)?;
        unsafe {
            make!(sw_coordinator_schedule(
                self.as_ptr(),
                function.as_ptr(),
                arguments.as_ptr(),
                null(),
                FOREVER
            ))
        }
    }

    /// Queues `function(element, arguments...)` once for each element of a finite dataset.
    pub fn map(
        &self,
        function: &Function,
        dataset: &Dataset,
        arguments: impl Into<Value>,
    ) -> Result<Vec<RemoteValue>> {
        let (dataset, arguments) =
            (self.create_per_worker_dataset(dataset, true)?, RawValue::arguments(arguments)?);
        unsafe {
            value!(sw_coordinator_map(
                self.as_ptr(),
                function.as_ptr(),
                dataset.as_ptr(),
                arguments.as_ptr(),
                null(),
                FOREVER
            ))
        }
    }

    /// Waits until all that was scheduled has ended. If a function has failed, this instead cancels
    /// the rest and returns the first error, once.
    pub fn join(&self) -> Result<()> {
        unsafe { make!(sw_coordinator_join(self.as_ptr(), FOREVER)) }.map(drop::<bool>)
    }

    /// The same, but says `false` if `timeout` runs out first.
    pub fn join_timeout(&self, timeout: Duration) -> Result<bool> {
        unsafe { make!(sw_coordinator_join(self.as_ptr(), timeout.as_secs_f64())) }
    }

    /// As [`join`](Self::join), while a bar on standard error shows the rate and the time left, if
    /// that is a terminal.
    pub fn join_with_progress(&self) -> Result<()> {
        unsafe { call!(sw_coordinator_show_progress(self.as_ptr(), 1)) }?;
        let joined = self.join();
        joined.and(unsafe { call!(sw_coordinator_show_progress(self.as_ptr(), 0)) })
    }

    /// Cancels all that has not committed.
    pub fn cancel(&self) {
        unsafe { get!(sw_coordinator_cancel(self.as_ptr())) }
    }

    /// A variable on a parameter server that starts as a copy of `initial`.
    pub fn create_variable(&self, initial: &Tensor) -> Result<Variable> {
        self.create_variable_with(initial.dtype()?, &initial.shape(), initial, None)
    }

    /// A variable on the parameter servers, with its first axis cut into `shards`. `initializer` is
    /// as for [`Variable::sharded`].
    pub fn create_variable_with(
        &self,
        dtype: DType,
        shape: &[usize],
        initializer: impl Into<Value>,
        shards: Option<usize>,
    ) -> Result<Variable> {
        let options = PlacementOptions { shards: shards.filter(|&n| n > 0), ..Default::default() };
        self.place_variable(dtype, shape, initializer, &options)
    }

    /// The same, with a name, an optimizer or a server. If the job has a variable of that name, it
    /// gives that one, with the value that it has.
    pub fn place_variable(
        &self,
        dtype: DType,
        shape: &[usize],
        initializer: impl Into<Value>,
        options: &PlacementOptions,
    ) -> Result<Variable> {
        let initializer = RawValue::new(initializer)?;
        let options = sw_placement_options {
            shards: count_of_shards(options.shards)?,
            optimizer: options.optimizer.as_ref().map_or(null(), |optimizer| optimizer.0.as_ptr()),
            name: chars(&options.name),
            name_size: options.name.len(),
            server: chars(&options.server),
            server_size: options.server.len(),
            ..Default::default()
        };
        unsafe {
            with_shape!(
                make!(sw_coordinator_create_variable(self.as_ptr(), null(), dtype as i32; shape; initializer.as_ptr(), &options))
            )
        }
    }

    /// An empty table on the parameter servers, by default with a shard on each.
    pub fn create_table(
        &self,
        dim: usize,
        options: &TableOptions,
        shards: Option<usize>,
    ) -> Result<Table> {
        let (dim, shards) = (signed(dim), count_of_shards(shards)?);
        options.with_raw(|raw| unsafe {
            make!(sw_coordinator_create_table(self.as_ptr(), dim, shards, raw))
        })
    }

    /// Has each worker call `function` and keep the result.
    pub fn create_per_worker_values(
        &self,
        function: &Function,
        arguments: impl Into<Value>,
    ) -> Result<PerWorkerValues> {
        let arguments = RawValue::arguments(arguments)?;
        unsafe {
            make!(sw_coordinator_create_per_worker_values(
                self.as_ptr(),
                function.as_ptr(),
                arguments.as_ptr()
            ))
        }
    }

    /// Gives each worker a variable of its own. Its updates are neither atomic nor exactly once.
    pub fn create_per_worker_variable(&self, initial: &Tensor) -> Result<PerWorkerValues> {
        unsafe { make!(sw_coordinator_create_per_worker_variable(self.as_ptr(), initial.as_ptr())) }
    }

    /// Sends `dataset` to each worker. With `shard`, an iterator hands each element to one function;
    /// without, every worker goes through all of them.
    pub fn create_per_worker_dataset(
        &self,
        dataset: &Dataset,
        shard: bool,
    ) -> Result<PerWorkerValues> {
        let options = sw_per_worker_dataset_options { shard: shard.into(), ..Default::default() };
        unsafe {
            make!(sw_coordinator_create_per_worker_dataset(
                self.as_ptr(),
                dataset.as_ptr(),
                &options
            ))
        }
    }

    /// Saves a nest of variables, tables, per-worker iterators and arrays as one cut of the order
    /// of commits, while functions go on.
    pub fn save(&self, path: impl AsRef<Path>, state: impl Into<Value>) -> Result<()> {
        self.save_with(path, state, &SaveOptions::default())
    }

    /// The same, with options.
    pub fn save_with(
        &self,
        path: impl AsRef<Path>,
        state: impl Into<Value>,
        options: &SaveOptions,
    ) -> Result<()> {
        let (path, state) = (path_bytes(&path), RawValue::new(state)?);
        options.run(|options| unsafe {
            call!(sw_coordinator_save(
                self.as_ptr(),
                null(),
                chars(path),
                path.len(),
                state.as_ptr(),
                options
            ))
        })
    }

    /// The same, but it returns at the cut. If nobody waits, a failure goes to the next save or to
    /// [`close`](Self::close).
    pub fn start_save(
        &self,
        path: impl AsRef<Path>,
        state: impl Into<Value>,
        options: &SaveOptions,
    ) -> Result<Saving> {
        let (path, state) = (path_bytes(&path), RawValue::new(state)?);
        options.run(|options| unsafe {
            make!(sw_coordinator_start_save(
                self.as_ptr(),
                null(),
                chars(path),
                path.len(),
                state.as_ptr(),
                options
            ))
        })
    }

    /// Cancels all work, rewinds such a nest, and gives it back with its other leaves as saved.
    pub fn restore<T: FromValue>(
        &self,
        path: impl AsRef<Path>,
        state: impl Into<Value>,
    ) -> Result<T> {
        let (path, state) = (path_bytes(&path), RawValue::new(state)?);
        unsafe {
            value!(sw_coordinator_restore(
                self.as_ptr(),
                null(),
                chars(path),
                path.len(),
                state.as_ptr(),
                null()
            ))
        }
    }

    /// The same, with the options and the warnings of [`crate::restore_with`].
    pub fn restore_with<T: FromValue>(
        &self,
        path: impl AsRef<Path>,
        state: impl Into<Value>,
        options: &crate::RestoreOptions,
    ) -> Result<(T, Vec<String>)> {
        let (path, state) = (path_bytes(&path), RawValue::new(state)?);
        options.run(|options, out| unsafe {
            make!(sw_coordinator_restore_with_options(
                self.as_ptr(),
                null(),
                chars(path),
                path.len(),
                state.as_ptr(),
                options,
                out
            ))
        })
    }

    /// Compares the copies of every shard while functions go on, and says how many there are.
    /// [`Code::DataLoss`](crate::Code::DataLoss) if two differ in any bit.
    pub fn check_copies(&self) -> Result<CopyCounts> {
        let counts: Value = unsafe { make!(sw_coordinator_check_copies(self.as_ptr())) }?;
        Ok(CopyCounts { shards: counts.field("shards")?, copies: counts.field("copies")? })
    }

    /// A dict of counters.
    pub fn status(&self) -> Result<Value> {
        unsafe { make!(sw_coordinator_status(self.as_ptr())) }
    }

    /// Cancels all work and frees what it made in the cluster, without waiting for the last drop.
    /// A job first takes a checkpoint.
    pub fn close(&self) -> Result<()> {
        unsafe { call!(sw_coordinator_close(self.as_ptr())) }
    }
}

/// Waits, and gives `nest` with each remote value replaced by its result, and each per-worker value
/// by a tuple of results.
pub fn fetch<T: FromValue>(nest: impl Into<Value>) -> Result<T> {
    unsafe { value!(sw_fetch(RawValue::new(nest)?.as_ptr(), FOREVER)) }
}

handle! {
    /// A function's outcome, perhaps still to come. Dropping it does not cancel the function.
    pub struct RemoteValue(sw_remote_value, sw_remote_value_release)
}
debug!(RemoteValue);

impl RemoteValue {
    /// Waits for the function's result or error.
    pub fn fetch<T: FromValue>(&self) -> Result<T> {
        fetch(self)
    }

    /// Waits up to `timeout`, and says whether there is a result; or returns the function's error.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        unsafe { make!(sw_remote_value_wait(self.as_ptr(), timeout.as_secs_f64())) }
    }

    /// Cancels the function unless it has committed, and says whether it did.
    pub fn cancel(&self) -> Result<bool> {
        unsafe { make!(sw_remote_value_cancel(self.as_ptr())) }
    }
}

handle! {
    /// Something that each worker has its own of. As an argument, it is the running worker's.
    pub struct PerWorkerValues(sw_per_worker_values, sw_per_worker_values_release)
}
debug!(PerWorkerValues);

impl PerWorkerValues {
    /// Every worker's value, read afresh. Before adding them up, see
    /// [`lost_workers`](Self::lost_workers).
    pub fn read_all<T: FromValue>(&self) -> Result<Vec<T>> {
        let reads: Value = unsafe { make!(sw_per_worker_values_read_all(self.as_ptr())) }?;
        fetch(reads)
    }

    /// The workers whose value was lost: they restarted, so that it started over, or they left.
    pub fn lost_workers(&self) -> Result<Vec<String>> {
        unsafe { value!(sw_per_worker_values_lost_workers(self.as_ptr())) }
    }

    /// A fresh iterator over a per-worker dataset, to pass to functions.
    pub fn iterate(&self) -> Result<DatasetIterator> {
        unsafe { make!(sw_per_worker_values_iterate(self.as_ptr(), null())) }
    }
}
