//! Reading, resharding and verifying checkpoints, and saving and restoring a program's state.

use std::path::Path;
use std::ptr::{null, null_mut};

use crate::ffi::{Strings, chars, path_bytes, signed};
use crate::sys::{sw_checkpoint_options, sw_reshard_options};
use crate::value::RawValue;
use crate::{DTensor, DType, FromValue, Function, Layout, Mesh, Result, Split, Tensor, Value};

/// Saves a nest of tensors, distributed tensors, variables, iterators, numbers and strings.
///
/// `path` becomes a sharded folder, or one file if it ends in `.safetensors`, `.npz` or `.npy`. It
/// appears whole or not at all.
pub fn save(path: impl AsRef<Path>, state: impl Into<Value>) -> Result<()> {
    let (path, state) = (path_bytes(&path), RawValue::new(state)?);
    unsafe { call!(sw_save(null(), chars(path), path.len(), state.as_ptr(), null())) }
}

/// Restores such a nest from a checkpoint of any format and layout, and gives it back.
///
/// Variables and iterators change in place; any other leaf is the model for a new one.
pub fn restore<T: FromValue>(path: impl AsRef<Path>, state: impl Into<Value>) -> Result<T> {
    let (path, state) = (path_bytes(&path), RawValue::new(state)?);
    unsafe { value!(sw_restore(null(), chars(path), path.len(), state.as_ptr(), null())) }
}

handle! {
    /// A mesh, and rules that lay out tensors on it by name.
    pub struct Rules(sw_rules, sw_rules_release)
}
debug!(Rules);

impl Rules {
    /// Each line is `GLOB=SPEC`. The first that matches wins, and other tensors are replicated.
    /// `split` is for the axes that state no rule.
    pub fn new(mesh: &Mesh, lines: &[&str], split: Split) -> Result<Self> {
        let lines = Strings::new(lines)?;
        unsafe {
            make!(sw_rules_create(mesh.as_ptr(), lines.as_ptr(), null(), lines.len(), split as i32))
        }
    }

    /// These rules, then those of a file, or the shipped ones named `gpt2` or `llama`.
    pub fn with_file(&self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path_bytes(&path);
        unsafe { make!(sw_rules_with_file(self.as_ptr(), chars(path), path.len())) }
    }
}

/// For [`Checkpoint::open_with`]: what the files cannot say themselves.
#[derive(Clone, Debug, Default)]
pub struct CheckpointOptions {
    /// How a folder of per-rank files without metadata is laid out.
    pub rules: Option<Rules>,
    /// The dtype of untyped NumPy arrays.
    pub untyped_dtype: Option<DType>,
    /// Leave out the text, records and pickles of a `.npz`, in place of refusing it.
    pub skip_unsupported: bool,
}

/// How [`Checkpoint::reshard`] writes.
#[derive(Clone, Debug, Default)]
pub struct ReshardOptions {
    /// With rules, the output has a file for each mesh position. Without, tensors are whole.
    pub rules: Option<Rules>,
    /// Called with the bytes done and the bytes in all. An error from it stops the work.
    pub progress: Option<Function>,
    /// Bytes of buffers, in place of 64 MiB.
    pub memory: Option<usize>,
    /// The size of a Hugging Face folder's files, in place of 5 GiB.
    pub max_file_size: Option<usize>,
    /// Replace an existing output.
    pub force: bool,
    /// Do not wait for the disk.
    pub no_sync: bool,
    /// Check and report, but write nothing.
    pub dry_run: bool,
}

handle! {
    /// An open checkpoint of any format: named tensors, whose elements are read on demand.
    ///
    /// Its reports are dicts, whose keys `shardwise/checkpoint.h` lists.
    pub struct Checkpoint(sw_checkpoint, sw_checkpoint_release)
}
debug!(Checkpoint);

impl Checkpoint {
    /// Opens a file or a folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &CheckpointOptions::default())
    }

    /// The same, with options.
    pub fn open_with(path: impl AsRef<Path>, options: &CheckpointOptions) -> Result<Self> {
        let path = path_bytes(&path);
        let options = sw_checkpoint_options {
            rules: options.rules.as_ref().map_or(null_mut(), Rules::as_ptr).cast_const(),
            untyped_dtype: options.untyped_dtype.map_or(0, |dtype| dtype as i32),
            skip_unsupported: options.skip_unsupported.into(),
            ..Default::default()
        };
        unsafe { make!(sw_checkpoint_open(chars(path), path.len(), &options)) }
    }

    /// Reports its format, files and tensors.
    pub fn describe(&self) -> Result<Value> {
        unsafe { make!(sw_checkpoint_describe(self.as_ptr())) }
    }

    /// Reads one tensor whole.
    pub fn read(&self, name: &str) -> Result<Tensor> {
        unsafe { make!(sw_checkpoint_read(self.as_ptr(), chars(name), name.len(), null())) }
    }

    /// Reads one tensor onto `layout`, and only what its local shards hold.
    pub fn read_sharded(&self, name: &str, layout: &Layout) -> Result<DTensor> {
        unsafe {
            make!(sw_checkpoint_read_sharded(
                self.as_ptr(),
                chars(name),
                name.len(),
                layout.as_ptr(),
                null()
            ))
        }
    }

    /// Streams it to `path` in bounded memory, and reports the plan.
    pub fn reshard(&self, path: impl AsRef<Path>, options: &ReshardOptions) -> Result<Value> {
        let path = path_bytes(&path);
        let options = sw_reshard_options {
            rules: options.rules.as_ref().map_or(null_mut(), Rules::as_ptr).cast_const(),
            progress: options.progress.as_ref().map_or(null_mut(), Function::as_ptr).cast_const(),
            memory: options.memory.map_or(0, signed),
            max_file_size: options.max_file_size.map_or(0, signed),
            force: options.force.into(),
            no_sync: options.no_sync.into(),
            dry_run: options.dry_run.into(),
            ..Default::default()
        };
        unsafe { make!(sw_checkpoint_reshard(self.as_ptr(), chars(path), path.len(), &options)) }
    }

    /// Checks every byte, and that `against` has the same tensors, and reports what it read.
    pub fn verify(&self, against: Option<&Self>) -> Result<Value> {
        let against = against.map_or(null_mut(), Self::as_ptr);
        unsafe { make!(sw_checkpoint_verify(self.as_ptr(), against, null())) }
    }
}
