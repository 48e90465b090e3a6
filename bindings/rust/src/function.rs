//! Closures as the library's functions.

use std::any::Any;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};
use std::sync::{Arc, PoisonError, RwLock};

use crate::ffi::{chars, read_text};
use crate::sys::{sw_error, sw_scope, sw_value};
use crate::value::RawValue;
use crate::{Code, Error, FromValue, Result, Value};

type Body<'a> = dyn Fn(Value) -> Result<Value> + Send + Sync + 'a;

handle! {
    /// Code that the library can call, on any thread and on several at once.
    ///
    /// A closure takes all of its arguments as one [`FromValue`], usually a tuple. With keyword
    /// arguments that is a dict of `"args"` and `"kwargs"`. If it panics, the call fails with
    /// [`Code::Unknown`] and the panic's message.
    ///
    /// ```
    /// let add = shardwise::Function::new(|(a, b): (i64, i64)| Ok(a + b))?;
    /// assert_eq!(add.call::<i64>((2, 3))?, 5);
    /// # Ok::<(), shardwise::Error>(())
    /// ```
    pub struct Function(sw_function, sw_function_release)
}
debug!(Function, name);

impl Function {
    /// A function that stays in this process.
    pub fn new<A: FromValue, R: Into<Value>>(
        body: impl Fn(A) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::create("", body)
    }

    /// A function that travels by `name`, and that this process offers under it from now on.
    pub fn register<A: FromValue, R: Into<Value>>(
        name: &str,
        body: impl Fn(A) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Self> {
        let function = Self::create(name, body)?;
        unsafe { call!(sw_register_function(chars(name), name.len(), function.as_ptr())) }?;
        Ok(function)
    }

    /// Stops offering the function registered as `name`.
    pub fn unregister(name: &str) -> Result<()> {
        unsafe { call!(sw_register_function(chars(name), name.len(), null())) }
    }

    /// Whatever is registered as `name`, in any language, in the process where it is called.
    pub fn from_name(name: &str) -> Result<Self> {
        unsafe { make!(sw_function_from_name(chars(name), name.len())) }
    }

    /// The name by which it travels; empty if it has none.
    pub fn name(&self) -> String {
        unsafe { read_text(get!(sw_function_name(self.as_ptr()))) }
    }

    /// Calls it on this thread with a tuple of arguments.
    pub fn call<R: FromValue>(&self, arguments: impl Into<Value>) -> Result<R> {
        let arguments = RawValue::arguments(arguments)?;
        unsafe { value!(sw_function_call(self.as_ptr(), null(), arguments.as_ptr())) }
    }

    fn create<A: FromValue, R: Into<Value>>(
        name: &str,
        body: impl Fn(A) -> Result<R> + Send + Sync + 'static,
    ) -> Result<Self> {
        let body: Box<Body> = Box::new(move |arguments| body(arguments.get()?).map(Into::into));
        // SAFETY: both callbacks know the box's type, and `release_body` runs once, after any call.
        unsafe {
            make!(sw_function_create(
                chars(name),
                name.len(),
                Some(call_body),
                Box::into_raw(Box::new(body)).cast(),
                Some(release_body),
            ))
        }
    }

    /// Lends `work` a function whose body may borrow. Once that returns, the function fails.
    pub(crate) fn scoped<T>(body: &Body<'_>, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        struct Loan(Arc<RwLock<Option<&'static Body<'static>>>>);

        impl Drop for Loan {
            fn drop(&mut self) {
                *self.0.write().unwrap_or_else(PoisonError::into_inner) = None;
            }
        }

        // SAFETY: the reference is used only under the read lock. Before this function returns or
        // unwinds, dropping the loan waits for those readers and takes the reference back.
        let body = unsafe { std::mem::transmute::<&Body<'_>, &'static Body<'static>>(body) };
        let loan = Loan(Arc::new(RwLock::new(Some(body))));
        let lent = Arc::clone(&loan.0);
        work(&Self::new(move |arguments: Value| {
            let body = lent.read().unwrap_or_else(PoisonError::into_inner);
            body.ok_or_else(|| Error::new(Code::FailedPrecondition, "the closure has ended"))?(
                arguments,
            )
        })?)
    }
}

/// Runs `work`, and turns a panic into an error.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        let error = Error::new(Code::Unknown, format!("a Rust function panicked: {text}"));
        discard(panic);
        Err(error)
    })
}

/// Drops a panic's payload, which may itself panic.
fn discard(panic: Box<dyn Any + Send>) {
    catch_unwind(AssertUnwindSafe(|| drop(panic))).unwrap_or_else(std::mem::forget);
}

unsafe extern "C" fn call_body(
    body: *mut c_void,
    _scope: *const sw_scope, // It is the thread's own too.
    arguments: *const sw_value,
    out: *mut *mut sw_value,
) -> *mut sw_error {
    let outcome = catch_panic(|| unsafe {
        let result = RawValue::new((*body.cast::<Box<Body>>())(Value::read(arguments)?)?)?;
        call!(sw_value_share(result.as_ptr(), out))
    });
    outcome.map_or_else(|error| error.to_raw(), |()| null_mut())
}

unsafe extern "C" fn release_body(body: *mut c_void) {
    let body = unsafe { Box::from_raw(body.cast::<Box<Body>>()) };
    catch_unwind(AssertUnwindSafe(|| drop(body))).unwrap_or_else(discard);
}
