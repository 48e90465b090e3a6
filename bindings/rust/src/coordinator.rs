//! Running functions on a cluster's workers, with variables on its parameter servers.

use std::path::{Path, PathBuf};
use std::ptr::null;
use std::time::Duration;

use crate::ffi::{FOREVER, chars, path_bytes, seconds, signed};
use crate::sys::{sw_coordinator_options, sw_per_worker_dataset_options, sw_placement_options};
use crate::value::RawValue;
use crate::{
    Cluster, DType, Dataset, DatasetIterator, FromValue, Function, Optimizer, Result, SaveOptions,
    Saving, Table, TableOptions, Tensor, Value, Variable,
};

constants! {
    /// When a function's updates land.
    #[derive(Default)]
    pub enum Updates {
        /// Together and exactly once, when it has succeeded.
        #[default]
        Atomic = SW_UPDATES_ATOMIC,
        /// One by one as it runs, and so at least once.
        Immediate = SW_UPDATES_IMMEDIATE,
    }
}

/// How a coordinator works. `None` is the library's default.
#[derive(Clone, Debug, Default)]
pub struct CoordinatorOptions {
    /// When updates land.
    pub updates: Updates,
    /// Scheduling waits while this many functions are queued.
    pub max_queued: Option<usize>,
    /// How many workers a function may lose before it fails.
    pub max_tries: Option<u16>,
    /// A peer that is silent this long counts as dead.
    pub heartbeat_timeout: Option<Duration>,
    /// How long work waits for an absent peer.
    pub absence_timeout: Option<Duration>,
    /// A file for a trace that Perfetto opens.
    pub trace_path: Option<PathBuf>,
}

/// Sets up a [`Coordinator`]. Each budget is 1 GiB unless it is set.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CoordinatorBuilder {
    options: CoordinatorOptions,
    max_queued_bytes: usize,
    max_staged_bytes: usize,
    max_unfetched_bytes: usize,
    replicas: u16,
    job: Option<PathBuf>,
    checkpoint_every: Option<Duration>,
    keep_checkpoints: u16,
    replace: bool,
    wire_dtype: Option<DType>,
    staleness: u16,
}

impl CoordinatorBuilder {
    /// How it works.
    pub fn options(self, options: &CoordinatorOptions) -> Self {
        Self { options: options.clone(), ..self }
    }

    /// Scheduling waits while the arguments of unfinished functions take this much.
    pub fn max_queued_bytes(self, bytes: usize) -> Self {
        Self { max_queued_bytes: bytes, ..self }
    }

    /// A function fails once its updates on one server take this much more than their shards.
    pub fn max_staged_bytes(self, bytes: usize) -> Self {
        Self { max_staged_bytes: bytes, ..self }
    }

    /// Past this much of results that were not fetched, more stay on their workers.
    pub fn max_unfetched_bytes(self, bytes: usize) -> Self {
        Self { max_unfetched_bytes: bytes, ..self }
    }

    /// Rounds gradients, and pulled values that an optimizer trains, to 16 bits on the wire.
    pub fn wire_dtype(self, dtype: DType) -> Self {
        Self { wire_dtype: Some(dtype), ..self }
    }

    /// Lets a pull of trained values lack the updates of this many of its worker's last functions.
    pub fn staleness(self, functions: u16) -> Self {
        Self { staleness: functions, ..self }
    }

    /// Keeps each shard on this many parameter servers, so that the death of one is no error.
    pub fn replicas(self, replicas: u16) -> Self {
        Self { replicas, ..self }
    }

    /// Makes whatever has a name outlive this process, with records and checkpoints in `folder`.
    /// [`close`](Coordinator::close) takes the last checkpoint; dropping takes none.
    pub fn job(self, folder: impl AsRef<Path>) -> Self {
        Self { job: Some(folder.as_ref().into()), ..self }
    }

    /// The time between a job's checkpoints: 5 minutes unless it is set.
    pub fn checkpoint_every(self, interval: Duration) -> Self {
        Self { checkpoint_every: Some(interval), ..self }
    }

    /// How many of a job's checkpoints stay restorable: 3 unless it is set.
    pub fn keep_checkpoints(self, count: u16) -> Self {
        Self { keep_checkpoints: count, ..self }
    }

    /// Takes servers that hold another job, which was not closed.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Starts connecting to `cluster`. It waits only for a job, until that has been resumed or begun.
    pub fn connect(&self, cluster: &Cluster) -> Result<Coordinator> {
        let options = &self.options;
        let trace_path = options.trace_path.as_ref().map_or(&[][..], path_bytes);
        let job = self.job.as_ref().map_or(&[][..], path_bytes);
        let options = sw_coordinator_options {
            updates: options.updates as i32,
            max_queued: options.max_queued.map_or(0, signed),
            max_tries: options.max_tries.map_or(0, i32::from),
            heartbeat_timeout: seconds(options.heartbeat_timeout),
            absence_timeout: seconds(options.absence_timeout),
            trace_path: chars(trace_path),
            trace_path_size: trace_path.len(),
            max_queued_bytes: signed(self.max_queued_bytes),
            max_staged_bytes: signed(self.max_staged_bytes),
            max_unfetched_bytes: signed(self.max_unfetched_bytes),
            replicas: self.replicas.into(),
            job: chars(job),
            job_size: job.len(),
            checkpoint_every: seconds(self.checkpoint_every),
            keep_checkpoints: self.keep_checkpoints.into(),
            replace: self.replace.into(),
            wire_dtype: self.wire_dtype.map_or(0, |dtype| dtype as i32),
            staleness: self.staleness.into(),
            ..Default::default()
        };
        unsafe { make!(sw_coordinator_create(cluster.as_ptr(), &options)) }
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
        self.place("", dtype, shape, RawValue::new(initializer)?, shards, None)
    }

    /// The same for a variable that takes gradients. Its optimizer runs on the servers.
    pub fn create_variable_with_optimizer(
        &self,
        dtype: DType,
        shape: &[usize],
        initializer: impl Into<Value>,
        shards: Option<usize>,
        optimizer: &Optimizer,
    ) -> Result<Variable> {
        self.place("", dtype, shape, RawValue::new(initializer)?, shards, Some(optimizer))
    }

    /// An empty table on the parameter servers, by default with a shard on each.
    pub fn create_table(
        &self,
        dim: usize,
        options: &TableOptions,
        shards: Option<usize>,
    ) -> Result<Table> {
        let (dim, shards) = (signed(dim), shards.map_or(0, signed));
        options.with_raw(|raw| unsafe {
            make!(sw_coordinator_create_table(self.as_ptr(), dim, shards, raw))
        })
    }

    pub(crate) fn place(
        &self,
        name: &str,
        dtype: DType,
        shape: &[usize],
        initializer: RawValue,
        shards: Option<usize>,
        optimizer: Option<&Optimizer>,
    ) -> Result<Variable> {
        let options = sw_placement_options {
            shards: shards.map_or(0, signed),
            optimizer: optimizer.map_or(null(), |optimizer| optimizer.0.as_ptr()),
            name: chars(name),
            name_size: name.len(),
            ..Default::default()
        };
        unsafe {
            with_shape!(
                make!(sw_coordinator_create_variable(self.as_ptr(), null(), dtype as i32; shape; initializer.as_ptr(), &options))
            )
        }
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
    pub fn check_copies(&self) -> Result<usize> {
        let counts: Value = unsafe { make!(sw_coordinator_check_copies(self.as_ptr())) }?;
        counts.field("copies")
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
