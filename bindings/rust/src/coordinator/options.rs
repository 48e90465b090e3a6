//! The options of a coordinator, and of its variables.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::ffi::{chars, path_bytes, seconds, signed};
use crate::sys::sw_coordinator_options;
use crate::{Cluster, Coordinator, DType, Error, Optimizer, Result};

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
    max_queued_bytes: Option<usize>,
    max_staged_bytes: Option<usize>,
    max_unfetched_bytes: Option<usize>,
    replicas: Option<u16>,
    job: Option<PathBuf>,
    checkpoint_every: Option<Duration>,
    keep_checkpoints: Option<u16>,
    replace: bool,
    keep_warnings: bool,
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
        Self { max_queued_bytes: Some(bytes), ..self }
    }

    /// A function fails once its updates on one server take this much more than their shards.
    pub fn max_staged_bytes(self, bytes: usize) -> Self {
        Self { max_staged_bytes: Some(bytes), ..self }
    }

    /// Past this much of results that were not fetched, more stay on their workers.
    pub fn max_unfetched_bytes(self, bytes: usize) -> Self {
        Self { max_unfetched_bytes: Some(bytes), ..self }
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
        Self { replicas: Some(replicas), ..self }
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
        Self { keep_checkpoints: Some(count), ..self }
    }

    /// Takes servers that hold another job, which was not closed.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Keeps warnings for [`take_warnings`](Coordinator::take_warnings), off standard error.
    pub fn keep_warnings(self, keep_warnings: bool) -> Self {
        Self { keep_warnings, ..self }
    }

    /// Starts connecting to `cluster`. It waits only for a job, until that has been resumed or begun.
    pub fn connect(&self, cluster: &Cluster) -> Result<Coordinator> {
        // The library would take each of these for its default.
        if self.job.as_ref().is_some_and(|job| job.as_os_str().is_empty()) {
            return Err(Error::invalid("the job's folder is empty; give one, or leave `job` out"));
        }
        let budgets = [self.max_queued_bytes, self.max_staged_bytes, self.max_unfetched_bytes];
        if budgets.contains(&Some(0))
            || [self.replicas, self.keep_checkpoints].contains(&Some(0))
            || self.checkpoint_every == Some(Duration::ZERO)
        {
            return Err(Error::invalid(
                "budgets, replicas, keep_checkpoints and checkpoint_every must be positive",
            ));
        }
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
            max_queued_bytes: self.max_queued_bytes.map_or(0, signed),
            max_staged_bytes: self.max_staged_bytes.map_or(0, signed),
            max_unfetched_bytes: self.max_unfetched_bytes.map_or(0, signed),
            replicas: self.replicas.map_or(0, i32::from),
            job: chars(job),
            job_size: job.len(),
            checkpoint_every: seconds(self.checkpoint_every),
            keep_checkpoints: self.keep_checkpoints.map_or(0, i32::from),
            replace: self.replace.into(),
            keep_warnings: self.keep_warnings.into(),
            wire_dtype: self.wire_dtype.map_or(0, |dtype| dtype as i32),
            staleness: self.staleness.into(),
            ..Default::default()
        };
        unsafe { make!(sw_coordinator_create(cluster.as_ptr(), &options)) }
    }
}

/// How [`Coordinator::place_variable`] makes a variable.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PlacementOptions {
    pub(super) name: String,
    pub(super) optimizer: Option<Optimizer>,
    pub(super) shards: Option<usize>,
    pub(super) server: String,
}

impl PlacementOptions {
    /// In a job, a variable needs one.
    pub fn name(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// With one, the variable takes gradients. It runs on the servers.
    pub fn optimizer(self, optimizer: &Optimizer) -> Self {
        Self { optimizer: Some(optimizer.clone()), ..self }
    }

    /// Cuts the first axis into this many shards.
    pub fn shards(self, shards: usize) -> Self {
        Self { shards: Some(shards), ..self }
    }

    /// The server for every shard, such as "ps:1", in place of the emptiest ones.
    pub fn server(self, name: &str) -> Self {
        Self { server: name.to_owned(), ..self }
    }
}
