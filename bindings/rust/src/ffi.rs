//! Arguments on their way to C, and results on their way back.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;
use std::time::Duration;

use crate::{Code, Error, Result};

/// The timeout of a wait without limit.
pub(crate) const FOREVER: f64 = -1.0;

/// A C handle, released on drop.
pub(crate) struct Owned<T> {
    handle: NonNull<T>,
    release: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    pub(crate) unsafe fn new(raw: *mut T, release: unsafe extern "C" fn(*mut T)) -> Result<Self> {
        let handle = NonNull::new(raw)
            .ok_or_else(|| Error::new(Code::Internal, "the library gave no result"))?;
        Ok(Self { handle, release })
    }

    pub(crate) fn as_ptr(&self) -> *mut T {
        self.handle.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        unsafe { (self.release)(self.as_ptr()) }
    }
}

/// What an `out` parameter becomes.
pub(crate) trait Output: Sized {
    /// A number or a pointer, for which zero is valid.
    type Raw;

    /// Takes over what a successful call wrote.
    unsafe fn adopt(raw: Self::Raw) -> Result<Self>;
}

impl Output for i64 {
    type Raw = i64;

    unsafe fn adopt(raw: i64) -> Result<Self> {
        Ok(raw)
    }
}

impl Output for f64 {
    type Raw = f64;

    unsafe fn adopt(raw: f64) -> Result<Self> {
        Ok(raw)
    }
}

impl Output for bool {
    type Raw = u8;

    unsafe fn adopt(raw: u8) -> Result<Self> {
        Ok(raw != 0)
    }
}

impl<Handle, T: Output<Raw = *mut Handle>> Output for Option<T> {
    type Raw = *mut Handle;

    unsafe fn adopt(raw: *mut Handle) -> Result<Self> {
        (!raw.is_null()).then(|| unsafe { T::adopt(raw) }).transpose()
    }
}

pub(crate) fn chars(text: &(impl AsRef<[u8]> + ?Sized)) -> *const c_char {
    text.as_ref().as_ptr().cast()
}

pub(crate) fn path_bytes(path: &impl AsRef<Path>) -> &[u8] {
    path.as_ref().as_os_str().as_bytes()
}

/// A count as the ABI takes it. One that does not fit becomes one that is refused as too large.
pub(crate) fn signed(count: usize) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

pub(crate) fn all_signed(counts: &[usize]) -> Vec<i64> {
    counts.iter().copied().map(signed).collect()
}

/// Zero, which is the ABI's default, for `None`.
pub(crate) fn seconds(duration: Option<Duration>) -> f64 {
    duration.map_or(0.0, |duration| duration.as_secs_f64())
}

/// The handles of `items`, as a C array.
pub(crate) fn handles<T, Handle>(items: &[T], as_ptr: fn(&T) -> *mut Handle) -> Vec<*const Handle> {
    items.iter().map(|item| as_ptr(item).cast_const()).collect()
}

/// NUL-terminated strings, as a C array.
pub(crate) struct Strings {
    pointers: Vec<*const c_char>,
    _owners: Vec<CString>,
}

impl Strings {
    pub(crate) fn new(texts: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Self> {
        let owners = texts.into_iter().map(|text| CString::new(text.as_ref().as_bytes()));
        let owners = owners.collect::<Result<Vec<_>, _>>()?;
        Ok(Self { pointers: owners.iter().map(|text| text.as_ptr()).collect(), _owners: owners })
    }

    pub(crate) fn as_ptr(&self) -> *const *const c_char {
        self.pointers.as_ptr()
    }

    pub(crate) fn len(&self) -> usize {
        self.pointers.len()
    }
}

/// Borrows a C array, whose pointer may be null if it is empty.
pub(crate) unsafe fn read_slice<'a, T>(data: *const T, count: usize) -> &'a [T] {
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, count) } }
}

/// Copies numbers that are never negative.
pub(crate) unsafe fn read_extents(data: *const i64, count: usize) -> Vec<usize> {
    unsafe { read_slice(data, count) }.iter().map(|&extent| extent as usize).collect()
}

/// Copies a NUL-terminated string. Null is empty.
pub(crate) unsafe fn read_text(text: *const c_char) -> String {
    if text.is_null() {
        String::new()
    } else {
        unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
    }
}
