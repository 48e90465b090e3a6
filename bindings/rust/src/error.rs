//! Errors, and their passage through the C ABI.

use std::ffi::NulError;
use std::fmt;

use crate::ffi::{chars, read_text};
use crate::sys::sw_error;

constants! {
    /// A canonical status code, as in gRPC.
    pub enum Code {
        Cancelled = SW_CODE_CANCELLED,
        Unknown = SW_CODE_UNKNOWN,
        InvalidArgument = SW_CODE_INVALID_ARGUMENT,
        DeadlineExceeded = SW_CODE_DEADLINE_EXCEEDED,
        NotFound = SW_CODE_NOT_FOUND,
        AlreadyExists = SW_CODE_ALREADY_EXISTS,
        PermissionDenied = SW_CODE_PERMISSION_DENIED,
        ResourceExhausted = SW_CODE_RESOURCE_EXHAUSTED,
        FailedPrecondition = SW_CODE_FAILED_PRECONDITION,
        Aborted = SW_CODE_ABORTED,
        OutOfRange = SW_CODE_OUT_OF_RANGE,
        Unimplemented = SW_CODE_UNIMPLEMENTED,
        Internal = SW_CODE_INTERNAL,
        Unavailable = SW_CODE_UNAVAILABLE,
        DataLoss = SW_CODE_DATA_LOSS,
        Unauthenticated = SW_CODE_UNAUTHENTICATED,
    }
}

/// Any failure: a code, and a message that names the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    code: Code,
    message: String,
}

/// A value, or an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Makes an error, such as for a [`Function`](crate::Function) to return.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// What kind of failure it is.
    pub fn code(&self) -> Code {
        self.code
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, message)
    }

    /// Takes over what a C function returned.
    pub(crate) unsafe fn check(error: *mut sw_error) -> Result<()> {
        if error.is_null() {
            return Ok(());
        }
        unsafe {
            let code = Code::from_raw(get!(sw_error_code(error))).unwrap_or(Code::Unknown);
            let message = read_text(get!(sw_error_message(error)));
            get!(sw_error_release(error));
            Err(Self { code, message })
        }
    }

    /// Makes the error that a callback hands to the library.
    pub(crate) fn to_raw(&self) -> *mut sw_error {
        unsafe { get!(sw_error_create(self.code as i32, chars(&self.message), self.message.len())) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.code, self.message)
    }
}

impl std::error::Error for Error {}

impl From<NulError> for Error {
    fn from(_: NulError) -> Self {
        Self::invalid("a name, path or command contains a NUL character")
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let code = match error.kind() {
            std::io::ErrorKind::NotFound => Code::NotFound,
            std::io::ErrorKind::AlreadyExists => Code::AlreadyExists,
            std::io::ErrorKind::PermissionDenied => Code::PermissionDenied,
            _ => Code::Unknown,
        };
        Self::new(code, error.to_string())
    }
}
