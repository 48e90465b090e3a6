//! The sources of columns: Arrow streams, and parts such as Parquet's row groups.

use std::ffi::c_void;

use crate::ffi::{chars, signed};
use crate::sys::{sw_arrow_options, sw_part, sw_parts_options};
use crate::value::RawValue;
use crate::{Dataset, Function, Result, Value};

/// How to read Arrow's data.
#[derive(Clone, Debug, Default)]
pub struct ArrowOptions {
    columns: Value,
    fill: Value,
}

impl ArrowOptions {
    /// Keeps only these columns.
    pub fn columns(self, names: &[&str]) -> Self {
        Self { columns: names.to_vec().into(), ..self }
    }

    /// What stands for a null: a number or a string, or a dict of those, or of lists, by column.
    pub fn fill(self, fill: impl Into<Value>) -> Self {
        Self { fill: fill.into(), ..self }
    }
}

/// Rows that are decoded together.
#[derive(Clone, Debug)]
pub struct Part {
    rows: usize,
    file: String,
    stamp: u64,
}

impl Part {
    /// A part of this many rows.
    pub fn new(rows: usize) -> Self {
        Self { rows, file: String::new(), stamp: 0 }
    }

    /// Names its file, for messages and for sharding by file. A file's parts are consecutive.
    pub fn file(self, name: &str) -> Self {
        Self { file: name.to_owned(), ..self }
    }

    /// Any number that changes when its contents do, so that an old position is refused.
    pub fn stamp(self, stamp: u64) -> Self {
        Self { stamp, ..self }
    }
}

impl Dataset {
    /// The rows of an Arrow stream, as dicts. It is read to its end, and its memory is shared.
    ///
    /// # Safety
    ///
    /// `stream` must point to an `ArrowArrayStream` of Arrow's C interface, such as the `arrow`
    /// crate's `FFI_ArrowArrayStream`. It is taken over, and left marked as released.
    pub unsafe fn from_arrow(stream: *mut c_void, options: &ArrowOptions) -> Result<Self> {
        let (columns, fill) = (RawValue::new(&options.columns)?, RawValue::new(&options.fill)?);
        let options = sw_arrow_options {
            columns: columns.as_ptr(),
            fill: fill.as_ptr(),
            ..Default::default()
        };
        unsafe { make!(sw_dataset_from_arrow(stream.cast(), &options)) }
    }

    /// The rows of `parts`. `open` is called with a part's number when one of its rows is needed,
    /// and gives a dataset of [`from_arrow`](Self::from_arrow), or a nest of columns.
    pub fn from_parts<R: Into<Value>>(
        parts: &[Part],
        open: impl Fn(usize) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::from_parts_with(parts, &Function::new(move |(part,)| open(part))?, (), 1)
    }

    /// The same with a function, which can travel if it is named, and the spec of a row; with `()`,
    /// an extra call learns that. Up to `calls` parts are opened at once.
    pub fn from_parts_with(
        parts: &[Part],
        open: &Function,
        element_spec: impl Into<Value>,
        calls: usize,
    ) -> Result<Self> {
        let describe = |part: &Part| sw_part {
            rows: signed(part.rows),
            file: chars(&part.file),
            file_size: part.file.len(),
            stamp: part.stamp,
            ..Default::default()
        };
        let parts: Vec<_> = parts.iter().map(describe).collect();
        let spec = RawValue::new(element_spec)?;
        let options = sw_parts_options {
            element_spec: spec.as_ptr(),
            num_parallel_calls: signed(calls),
            ..Default::default()
        };
        unsafe {
            make!(sw_dataset_from_parts(open.as_ptr(), parts.as_ptr(), parts.len(), &options))
        }
    }
}
