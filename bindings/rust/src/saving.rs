//! Saves with options, and saves that go on in the background.

use std::collections::BTreeMap;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::time::Duration;

use crate::ffi::{FOREVER, chars, path_bytes};
use crate::sys::sw_save_options;
use crate::value::RawValue;
use crate::{Function, Result, Value};

/// How [`save_with`] and [`start_save`] save. Start from `default()`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SaveOptions {
    /// Free-form text, kept in the files' headers.
    pub metadata: BTreeMap<String, String>,
    /// Replace even a folder that Shardwise did not write.
    pub force: bool,
    /// Do not wait for the disk: safe from a kill, not from a power cut.
    pub no_sync: bool,
    /// Called with the bytes done and the bytes in all.
    pub progress: Option<Function>,
}

impl SaveOptions {
    /// Calls a function such as `sw_save` with the options.
    pub(crate) fn run<T>(&self, save: impl FnOnce(&sw_save_options) -> Result<T>) -> Result<T> {
        let texts = self.metadata.iter().map(|(key, text)| (key.clone(), text.as_str().into()));
        let metadata = RawValue::new(Value::Dict(texts.collect()))?;
        save(&sw_save_options {
            metadata: metadata.as_ptr(),
            progress: self.progress.as_ref().map_or(null_mut(), Function::as_ptr).cast_const(),
            force: self.force.into(),
            no_sync: self.no_sync.into(),
            ..Default::default()
        })
    }
}

/// As [`save`](crate::save), with options.
pub fn save_with(
    path: impl AsRef<Path>,
    state: impl Into<Value>,
    options: &SaveOptions,
) -> Result<()> {
    let (path, state) = (path_bytes(&path), RawValue::new(state)?);
    options.run(|options| unsafe {
        call!(sw_save(null(), chars(path), path.len(), state.as_ptr(), options))
    })
}

/// As [`save_with`], but it returns once the state may change, and another thread writes it.
///
/// Tensors and variables are copied first; a table keeps only the rows that change.
pub fn start_save(
    path: impl AsRef<Path>,
    state: impl Into<Value>,
    options: &SaveOptions,
) -> Result<Saving> {
    let (path, state) = (path_bytes(&path), RawValue::new(state)?);
    options.run(|options| unsafe {
        make!(sw_start_save(null(), chars(path), path.len(), state.as_ptr(), options))
    })
}

/// Waits for all that [`start_save`] has started, and gives a failure that nobody has had yet.
///
/// Call it before the process exits, which would abandon them.
pub fn wait_for_saves() -> Result<()> {
    unsafe { call!(sw_wait_for_saves()) }
}

handle! {
    /// A save that goes on in the background. Dropping it does not stop the save: a failure then
    /// goes to the next save, or to whatever waits for them all.
    pub struct Saving(sw_saving, sw_saving_release)
}
debug!(Saving);

impl Saving {
    /// Waits until it has ended, and gives its error if it has failed.
    pub fn wait(&self) -> Result<()> {
        unsafe { make!(sw_saving_wait(self.as_ptr(), FOREVER)) }.map(|_: bool| ())
    }

    /// The same, but gives false if time runs out.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        unsafe { make!(sw_saving_wait(self.as_ptr(), timeout.as_secs_f64())) }
    }

    /// Whether it has ended, well or not.
    pub fn is_done(&self) -> bool {
        unsafe { get!(sw_saving_is_done(self.as_ptr())) != 0 }
    }
}
