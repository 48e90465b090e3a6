//! Jobs: work that outlives its coordinator. See [`CoordinatorBuilder::job`](crate::CoordinatorBuilder::job).

use std::path::{Path, PathBuf};
use std::ptr::null;

use crate::ffi::{FOREVER, chars, path_bytes};
use crate::sys::{self, sw_schedule_options};
use crate::value::RawValue;
use crate::{Coordinator, Dataset, DatasetIterator, Function, PerWorkerValues, Result, Value};

/// Where a coordinator has found its job's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resumed {
    /// On the servers, with every commit.
    Servers,
    /// In a checkpoint, which is empty if the job had taken none.
    Checkpoint,
}

impl Coordinator {
    /// `None` for a new job, or without one.
    pub fn resumed(&self) -> Option<Resumed> {
        match unsafe { get!(sw_coordinator_resumed(self.as_ptr())) } {
            sys::SW_RESUMED_SERVERS => Some(Resumed::Servers),
            sys::SW_RESUMED_CHECKPOINT => Some(Resumed::Checkpoint),
            _ => None,
        }
    }

    /// With [`keep_warnings`](crate::CoordinatorBuilder::keep_warnings), those since the last call.
    pub fn take_warnings(&self) -> Result<Vec<String>> {
        unsafe { value!(sw_coordinator_take_warnings(self.as_ptr())) }
    }

    /// As [`map`](Self::map), for the elements that have not committed under `name` in this job.
    pub fn map_named(
        &self,
        name: &str,
        function: &Function,
        dataset: &Dataset,
        arguments: impl Into<Value>,
    ) -> Result<()> {
        let (dataset, arguments) =
            (self.create_per_worker_dataset(dataset, true)?, RawValue::arguments(arguments)?);
        let options = sw_schedule_options {
            discard_results: 1,
            name: chars(name),
            name_size: name.len(),
            ..Default::default()
        };
        unsafe {
            make!(sw_coordinator_map(
                self.as_ptr(),
                function.as_ptr(),
                dataset.as_ptr(),
                arguments.as_ptr(),
                &options,
                FOREVER
            ))
        }
        .map(drop::<Value>)
    }

    /// Calls `body` here as one attempt, unless that has committed under `name` in this job, and says
    /// whether it did. Like a scheduled function, it may be called again before it counts.
    pub fn once(&self, name: &str, body: impl Fn() -> Result<()> + Send + Sync) -> Result<bool> {
        Function::scoped(&|_| body().map(Into::into), |function| unsafe {
            make!(sw_coordinator_once(
                self.as_ptr(),
                null(),
                chars(name),
                name.len(),
                function.as_ptr(),
                null()
            ))
        })
    }

    /// Waits until a checkpoint of the job has all that has committed, and gives its folder.
    pub fn checkpoint(&self) -> Result<PathBuf> {
        unsafe { value!(sw_coordinator_checkpoint(self.as_ptr())) }.map(|path: String| path.into())
    }
}

impl PerWorkerValues {
    /// As [`iterate`](Self::iterate), but in a job it goes on from where `name` has got to.
    pub fn iterate_named(&self, name: &str) -> Result<DatasetIterator> {
        unsafe {
            make!(sw_per_worker_values_iterate_named(
                self.as_ptr(),
                null(),
                chars(name),
                name.len()
            ))
        }
    }
}

/// How far [`follow_job`] has got.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Followed {
    /// The name of the job's newest checkpoint. Empty if it has none yet.
    pub checkpoint: String,
    /// What tells it from any other.
    pub digest: String,
    /// How many increments were applied.
    pub increments: usize,
    /// No increments led here from the call before, so all was restored.
    pub gap: bool,
}

/// Gives the variables and tables of `state` the values of the job's newest checkpoint. With `since`,
/// the last call's result, it reads only the increments that they lack.
pub fn follow_job(
    job: impl AsRef<Path>,
    state: impl Into<Value>,
    since: Option<&Followed>,
) -> Result<Followed> {
    let (job, state) = (path_bytes(&job), RawValue::new(state)?);
    let since = since.map_or("", |followed| &followed.digest);
    let report: Value = unsafe {
        make!(sw_follow_job(
            null(),
            chars(job),
            job.len(),
            state.as_ptr(),
            chars(since),
            since.len()
        ))
    }?;
    Ok(Followed {
        checkpoint: report.field("checkpoint")?,
        digest: report.field("digest")?,
        increments: report.field("increments")?,
        gap: report.field("gap")?,
    })
}

/// Deletes a job's records and checkpoints, and nothing else. No program may be running it.
pub fn remove_job(job: impl AsRef<Path>) -> Result<()> {
    let job = path_bytes(&job);
    unsafe { call!(sw_remove_job(chars(job), job.len())) }
}
