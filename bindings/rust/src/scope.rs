//! Scopes: what code runs inside.

use std::ptr::{null, null_mut};

use crate::Result;
use crate::ffi::chars;

handle! {
    /// A device, a replica or a scheduled function, with all that surrounds it.
    ///
    /// Every operation heeds the calling thread's scope. To carry that to another thread, or across
    /// an `.await`, take [`Scope::current`] and [`run`](Scope::run) the work in it there.
    pub struct Scope(sw_scope, sw_scope_release)
}
debug!(Scope);

impl Scope {
    /// The calling thread's scope.
    pub fn current() -> Result<Self> {
        unsafe { make!(sw_scope_share(null())) }
    }

    /// A scope inside the current one, on a device such as `"CPU:1"`. That picks a distributed
    /// variable's component, and holds new variables.
    pub fn with_device(device: &str) -> Result<Self> {
        unsafe { make!(sw_scope_with_device(null(), chars(device), device.len())) }
    }

    /// The canonical name of its device.
    pub fn device(&self) -> Result<String> {
        unsafe { value!(sw_scope_device(self.as_ptr())) }
    }

    /// Runs `work` in this scope. The thread's own comes back afterwards, even after a panic.
    pub fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        struct Leave(Scope);

        impl Drop for Leave {
            fn drop(&mut self) {
                // Without `out`, this cannot fail.
                unsafe { get!(sw_scope_exchange(self.0.as_ptr(), null_mut())) };
            }
        }

        let _leave = Leave(unsafe { make!(sw_scope_exchange(self.as_ptr())) }?);
        work()
    }
}
