//! Workers and parameter servers.

use std::time::Duration;

use crate::ffi::{FOREVER, Output, Owned, chars, read_text, signed};
use crate::function::catch_panic;
use crate::sys::{sw_server_options, sw_task};
use crate::value::RawValue;
use crate::{Credentials, FromValue, Result, Role, Scope, Value};

handle! {
    /// A worker or a parameter server. Dropping it before a [drain](Server::drain) is over looks to
    /// a coordinator like a crash.
    pub struct Server(sw_server, sw_server_release)
}
debug!(Server, address);

impl Server {
    /// Starts listening on `host:port`, or on a free port of loopback if that is empty.
    pub fn new(role: Role, address: &str, credentials: &Credentials) -> Result<Self> {
        Self::with_memory(role, address, credentials, None)
    }

    /// The same, holding at most `memory` bytes of variables, updates and results. By default that
    /// is most of what the system allows.
    pub fn with_memory(
        role: Role,
        address: &str,
        credentials: &Credentials,
        memory: Option<usize>,
    ) -> Result<Self> {
        let options = sw_server_options { memory: memory.map_or(0, signed), ..Default::default() };
        unsafe {
            make!(sw_server_create_with_options(
                role as i32,
                chars(address),
                address.len(),
                &credentials.to_raw(),
                &options
            ))
        }
    }

    /// Starts as whatever this process's launcher or local cluster wants.
    pub fn from_env() -> Result<Self> {
        Self::new(Role::FromEnv, "", &Credentials::default())
    }

    /// The address that was bound.
    pub fn address(&self) -> String {
        unsafe { read_text(get!(sw_server_address(self.as_ptr()))) }
    }

    /// Runs [registered](crate::Function::register) functions on this thread until a drain is over.
    pub fn run(&self) -> Result<()> {
        unsafe { make!(sw_server_run(self.as_ptr(), FOREVER)) }.map(drop::<bool>)
    }

    /// In place of [`run`](Self::run): waits up to `timeout` for a worker's next task.
    pub fn take_task(&self, timeout: Duration) -> Result<Option<Task>> {
        unsafe { make!(sw_server_take_task(self.as_ptr(), timeout.as_secs_f64())) }
    }

    /// Starts an orderly stop, without waiting.
    pub fn drain(&self) {
        unsafe { get!(sw_server_drain(self.as_ptr())) }
    }

    /// Whether a drain is over.
    pub fn is_stopped(&self) -> bool {
        unsafe { get!(sw_server_is_stopped(self.as_ptr())) != 0 }
    }
}

/// A dict of the counters of the server at `target`, with its coordinator's under "coordinator".
///
/// `target` may also be a job's folder, or empty for this user's one local cluster.
pub fn query_status(target: &str, credentials: &Credentials, timeout: Duration) -> Result<Value> {
    let seconds = timeout.as_secs_f64();
    unsafe { make!(sw_query_status(chars(target), target.len(), &credentials.to_raw(), seconds)) }
}

/// One attempt at a function, which the caller runs. If it is dropped instead, the function fails.
///
/// It can move to another thread, but cannot be shared:
///
/// ```compile_fail,E0277
/// fn shared<T: Sync>() {}
/// shared::<shardwise::Task>();
/// ```
pub struct Task(Owned<sw_task>);
debug!(Task, function_name);

// SAFETY: a task is for one caller at a time, on any thread.
unsafe impl Send for Task {}

impl Output for Task {
    type Raw = *mut sw_task;

    unsafe fn adopt(raw: Self::Raw) -> Result<Self> {
        unsafe { Owned::new(raw, crate::api()?.sw_task_release) }.map(Self)
    }
}

impl Task {
    /// The name of the function that was scheduled.
    pub fn function_name(&self) -> String {
        unsafe { read_text(get!(sw_function_name(get!(sw_task_function(self.0.as_ptr()))))) }
    }

    /// Calls `body` with the arguments, in the attempt's scope, and ends the attempt with its result,
    /// error or panic. Only a failure to do that is returned.
    pub fn run<A: FromValue, R: Into<Value>>(
        self,
        body: impl FnOnce(A) -> Result<R>,
    ) -> Result<()> {
        let task = self.0.as_ptr();
        let outcome = catch_panic(|| {
            let scope: Scope = unsafe { make!(sw_scope_share(get!(sw_task_scope(task)))) }?;
            let arguments = unsafe { Value::read(get!(sw_task_args(task))) }?.get()?;
            RawValue::new(scope.run(|| body(arguments))?)
        });
        match outcome {
            Ok(result) => unsafe { call!(sw_task_finish(task, result.as_ptr())) },
            Err(error) => {
                let message = error.message();
                unsafe {
                    call!(sw_task_fail(task, error.code() as i32, chars(message), message.len()))
                }
            }
        }
    }

    /// The same with the function that the task names, as [`Server::run`] would run it.
    pub fn run_registered(self) -> Result<()> {
        let task = self.0.as_ptr();
        self.run(|_: Value| -> Result<Value> {
            unsafe {
                make!(sw_function_call(
                    get!(sw_task_function(task)),
                    get!(sw_task_scope(task)),
                    get!(sw_task_args(task))
                ))
            }
        })
    }
}
