//! Reading, resharding and verifying checkpoints, and saving and restoring a program's state.

use std::path::Path;
use std::ptr::{null, null_mut};

use crate::ffi::{Output, Strings, chars, path_bytes, read_text, signed};
use crate::sys::{sw_checkpoint_options, sw_reshard_options, sw_restore_options, sw_value};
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

/// Whether there is something to restore at `path`, on this machine or in a bucket.
///
/// A damaged checkpoint exists. An empty folder does not, nor a first save that was killed.
pub fn checkpoint_exists(path: impl AsRef<Path>) -> Result<bool> {
    let path = path_bytes(&path);
    unsafe { make!(sw_checkpoint_exists(chars(path), path.len())) }
}

/// Restores a nest that was saved, from a checkpoint of any format and layout, and gives it back.
///
/// Variables and iterators change in place; any other leaf is the model for a new one.
pub fn restore<T: FromValue>(path: impl AsRef<Path>, state: impl Into<Value>) -> Result<T> {
    let (path, state) = (path_bytes(&path), RawValue::new(state)?);
    unsafe { value!(sw_restore(null(), chars(path), path.len(), state.as_ptr(), null())) }
}

/// How [`restore_with`] restores. Start from `default()`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RestoreOptions {
    /// A saved leaf that the state does not take is an error, and nothing changes.
    pub strict: bool,
    /// Called with the bytes done and the bytes in all.
    pub progress: Option<Function>,
}

impl RestoreOptions {
    /// Calls a function such as `sw_restore_with_options` with the options and `out`. It gives the
    /// warnings.
    pub(crate) fn run<T: FromValue>(
        &self,
        restore: impl FnOnce(&sw_restore_options, &mut *mut sw_value) -> Result<Value>,
    ) -> Result<(T, Vec<String>)> {
        let options = sw_restore_options {
            progress: self.progress.as_ref().map_or(null_mut(), Function::as_ptr).cast_const(),
            strict: self.strict.into(),
            ..Default::default()
        };
        let mut state = null_mut();
        let warnings = restore(&options, &mut state)?;
        Ok((unsafe { Value::adopt(state) }?.get()?, warnings.get()?))
    }
}

/// As [`restore`], and also gives warnings. They name optimizers that start afresh and rows that a
/// table cannot keep, which `restore` prints on standard error; and the saved leaves that are left
/// behind because the state has a none or an empty container in their place.
pub fn restore_with<T: FromValue>(
    path: impl AsRef<Path>,
    state: impl Into<Value>,
    options: &RestoreOptions,
) -> Result<(T, Vec<String>)> {
    let (path, state) = (path_bytes(&path), RawValue::new(state)?);
    options.run(|options, out| unsafe {
        make!(sw_restore_with_options(
            null(),
            chars(path),
            path.len(),
            state.as_ptr(),
            options,
            out
        ))
    })
}

/// Gives the nest that [`save`] or `torch.save` was given, with no template.
///
/// Variables come as tensors, and iterators as bytes. Python's integer keys come as their digits,
/// and its integers of more than 64 bits as hexadecimal text.
pub fn load_state<T: FromValue>(path: impl AsRef<Path>) -> Result<T> {
    Checkpoint::open(path)?.read_state()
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

    /// These rules, then those of a file, or the shipped ones of that name. `auto` stands for the
    /// ones that a model's `config.json` calls for.
    pub fn with_file(&self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path_bytes(&path);
        unsafe { make!(sw_rules_with_file(self.as_ptr(), chars(path), path.len())) }
    }

    /// The shipped rules: a dict by name of dicts of `text` and `models`.
    pub fn shipped() -> Result<Value> {
        unsafe { make!(sw_rules_shipped()) }
    }
}

/// For [`Checkpoint::open_with`]: what the files cannot say themselves.
#[derive(Clone, Debug, Default)]
pub struct CheckpointOptions {
    /// How a folder of per-rank files without metadata is laid out.
    pub rules: Option<Rules>,
    /// The dtype of untyped NumPy arrays.
    pub untyped_dtype: Option<DType>,
    /// Leave out what is no tensor, such as the objects in a pickle, in place of refusing the file.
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

/// What [`Checkpoint::convert`] changes on the way. `docs/checkpoints.md` has the syntax.
#[derive(Clone, Debug, Default)]
pub struct Conversion {
    casts: Vec<(Option<String>, DType)>,
    renames: Vec<String>,
    stages: String,
    experts: String,
    strict: bool,
}

impl Conversion {
    /// Converts the floats that no [`Self::cast_matching`] does.
    pub fn cast(mut self, dtype: DType) -> Self {
        self.casts.push((None, dtype));
        self
    }

    /// Converts the floats whose names match. The first glob that matches wins.
    pub fn cast_matching(mut self, glob: &str, dtype: DType) -> Self {
        self.casts.push((Some(glob.into()), dtype));
        self
    }

    /// Changes whole parts of names, or with a `*` whole names.
    pub fn rename(mut self, old: &str, new: &str) -> Self {
        self.renames.push(format!("{old}={new}"));
        self
    }

    /// Deals whole layers out along this dimension of the rules' mesh.
    pub fn stages(self, dim: &str) -> Self {
        Self { stages: dim.into(), ..self }
    }

    /// Deals whole experts out along this dimension of the rules' mesh.
    pub fn experts(self, dim: &str) -> Self {
        Self { experts: dim.into(), ..self }
    }

    /// Makes every warning an error, so that nothing is written.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }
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

    /// As [`load_state`].
    pub fn read_state<T: FromValue>(&self) -> Result<T> {
        let mut state = null_mut();
        unsafe {
            call!(sw_checkpoint_read_state(self.as_ptr(), null(), &raw mut state, null_mut()))?;
            Value::adopt(state)?.get()
        }
    }

    /// Streams it to `path` in bounded memory, and reports the plan.
    pub fn reshard(&self, path: impl AsRef<Path>, options: &ReshardOptions) -> Result<Value> {
        self.convert(path, &Conversion::default(), options)
    }

    /// The same, with changes on the way.
    pub fn convert(
        &self,
        path: impl AsRef<Path>,
        conversion: &Conversion,
        options: &ReshardOptions,
    ) -> Result<Value> {
        let path = path_bytes(&path);
        let casts = conversion.casts.iter().map(|(glob, dtype)| {
            let name = unsafe { read_text(get!(sw_dtype_name(*dtype as i32))) };
            glob.as_ref().map_or(name.clone(), |glob| format!("{glob}={name}"))
        });
        let (casts, renames) = (Strings::new(casts)?, Strings::new(&conversion.renames)?);
        let options = sw_reshard_options {
            rules: options.rules.as_ref().map_or(null_mut(), Rules::as_ptr).cast_const(),
            progress: options.progress.as_ref().map_or(null_mut(), Function::as_ptr).cast_const(),
            memory: options.memory.map_or(0, signed),
            max_file_size: options.max_file_size.map_or(0, signed),
            force: options.force.into(),
            no_sync: options.no_sync.into(),
            dry_run: options.dry_run.into(),
            casts: casts.as_ptr(),
            casts_count: casts.len(),
            renames: renames.as_ptr(),
            renames_count: renames.len(),
            stages: chars(&conversion.stages),
            stages_size: conversion.stages.len(),
            experts: chars(&conversion.experts),
            experts_size: conversion.experts.len(),
            strict: conversion.strict.into(),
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
