//! Finding and loading libshardwise, and its settings.

use std::env;
use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use crate::ffi::read_text;
use crate::sys::{Api, SW_ABI_MAJOR, SW_ABI_MINOR};
use crate::{Code, Error, Result};

const RTLD_NOW: c_int = 2;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
}

/// The library's address, and its functions. It is never unloaded.
static LIBRARY: OnceLock<(usize, Api)> = OnceLock::new();

/// Loads the library from `path`, in place of the one that [`api`] would find on first use.
///
/// Fails if it cannot be loaded, if its ABI is not this crate's, or if another is in use already.
///
/// # Safety
///
/// Loading a library runs its code, so `path` must really be Shardwise.
pub unsafe fn load(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let fail =
        |code, why: String| Error::new(code, format!("cannot use {}: {why}", path.display()));
    let name = CString::new(path.as_os_str().as_bytes())?;
    let library = unsafe { dlopen(name.as_ptr(), RTLD_NOW) };
    if library.is_null() {
        let why = unsafe { read_text(dlerror()) };
        let advice = "set SHARDWISE_LIBRARY to the path of libshardwise.so";
        return Err(fail(Code::NotFound, format!("{why}; {advice}")));
    }
    let find = |name: &str| {
        let address = unsafe { dlsym(library, name.as_ptr().cast()) };
        let missing = || format!("it has no function {}", name.trim_end_matches('\0'));
        (!address.is_null())
            .then_some(address)
            .ok_or_else(|| fail(Code::FailedPrecondition, missing()))
    };

    // SAFETY: this function's signature never changes, and the version vouches for the others.
    let version: unsafe extern "C" fn(*mut i32, *mut i32) =
        unsafe { std::mem::transmute(find("sw_abi_version\0")?) };
    let (mut major, mut minor) = (0, 0);
    unsafe { version(&mut major, &mut minor) };
    if major != SW_ABI_MAJOR || minor < SW_ABI_MINOR {
        let why = format!(
            "its ABI is {major}.{minor}, and this crate needs {SW_ABI_MAJOR}.{SW_ABI_MINOR} or a later minor"
        );
        return Err(fail(Code::FailedPrecondition, why));
    }
    let api = unsafe { Api::resolve(find) }?;
    if LIBRARY.get_or_init(|| (library.addr(), api)).0 != library.addr() {
        return Err(fail(Code::FailedPrecondition, "another copy is loaded already".into()));
    }
    Ok(())
}

/// The library's raw functions.
///
/// Unless [`load`] came first, this loads the file that the environment's `SHARDWISE_LIBRARY`
/// names, or else `libshardwise.so.1` from the system's search path.
pub fn api() -> Result<&'static Api> {
    if LIBRARY.get().is_none() {
        let path = env::var_os("SHARDWISE_LIBRARY").filter(|path| !path.is_empty());
        // SAFETY: whoever sets the environment chooses the program's libraries in any case.
        unsafe { load(path.unwrap_or_else(|| format!("libshardwise.so.{SW_ABI_MAJOR}").into())) }?;
    }
    Ok(loaded())
}

pub(crate) fn loaded() -> &'static Api {
    &LIBRARY.get().expect("a handle exists, so the library is loaded").1
}

/// Whether a cluster's processes on this machine get arrays from this one in shared memory.
pub fn shared_memory_enabled() -> Result<bool> {
    Ok(unsafe { (api()?.sw_shared_memory_enabled)() } != 0)
}

/// Turns that on or off, for connections and local clusters that are made from now on.
pub fn set_shared_memory_enabled(enabled: bool) -> Result<()> {
    unsafe { (api()?.sw_set_shared_memory_enabled)(enabled.into()) };
    Ok(())
}
