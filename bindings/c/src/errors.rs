//! Errors and warnings, and the guard that no panic passes.

use std::ffi::{CString, c_char, c_void};
use std::io::Write;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};
use std::sync::{PoisonError, RwLock};

use tensorwire::Warning;
use tensorwire::options::Group;

use crate::arguments::{Context, as_option, given, takes, to_c};

/// Why a call failed.
pub struct Error {
    kind: CString,
    message: CString,
    offset: Option<u64>,
}

/// What becomes an [`Error`], once it is known which options its advice may name.
pub enum Failure {
    Library(tensorwire::Error),
    Invalid(String),
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn invalid(message: &str) -> Self {
        Self::Invalid(message.into())
    }
}

impl From<tensorwire::Error> for Failure {
    fn from(error: tensorwire::Error) -> Self {
        Self::Library(error)
    }
}

/// Runs a call that takes the options of these groups.
pub fn guard(groups: &[Group], call: impl FnOnce() -> Result<()>) -> Option<Box<Error>> {
    let explained = || {
        call().err().map(|failure| match failure {
            Failure::Library(error) => (
                format!("{:?}", error.kind()),
                error.spelled_for(as_option, |setting| takes(groups, setting)),
                error.offset(),
            ),
            Failure::Invalid(message) => ("InvalidArgument".into(), message, None),
        })
    };
    let panicked = |_| Some(("Internal".into(), "internal error".into(), None));
    let (kind, message, offset) =
        catch_unwind(AssertUnwindSafe(explained)).unwrap_or_else(panicked)?;
    Some(Box::new(Error { kind: to_c(&kind), message: to_c(&message), offset }))
}

/// As [`guard`], for a call that makes an object.
pub fn make<T>(
    groups: &[Group],
    out: Option<&mut MaybeUninit<*mut T>>,
    call: impl FnOnce() -> Result<T>,
) -> Option<Box<Error>> {
    guard(groups, || {
        let out = given(out, "out")?.write(null_mut());
        *out = Box::into_raw(Box::new(call()?));
        Ok(())
    })
}

/// One line that says what is wrong and where, and which option would get past it.
#[unsafe(no_mangle)]
pub extern "C" fn tw_error_message(error: Option<&Error>) -> *const c_char {
    error.map_or(null(), |error| error.message.as_ptr())
}

/// "Truncated", "Malformed", "Unsupported", "TypeMismatch", "WouldLoseData", "LimitExceeded",
/// "OutOfMemory", "InvalidArgument", "Io", "Cancelled" or "Internal". Later versions may have more.
#[unsafe(no_mangle)]
pub extern "C" fn tw_error_kind(error: Option<&Error>) -> *const c_char {
    error.map_or(null(), |error| error.kind.as_ptr())
}

/// The byte of the input or of the stream at which the fault lies, or -1 if it lies at none.
#[unsafe(no_mangle)]
pub extern "C" fn tw_error_offset(error: Option<&Error>) -> i64 {
    error.and_then(|error| error.offset?.try_into().ok()).unwrap_or(-1)
}

/// Frees an error.
#[unsafe(no_mangle)]
pub extern "C" fn tw_error_free(error: Option<Box<Error>>) {
    drop(error);
}

/// Takes a warning, on the thread of the call that has it. The message lasts until it returns.
pub type WarningHandler =
    Option<unsafe extern "C" fn(context: *mut c_void, message: *const c_char)>;

static HANDLER: RwLock<(WarningHandler, Context)> = RwLock::new((None, Context(null_mut())));

/// Sets where the warnings of the whole process go, such as that a format has no place for a name.
/// NULL, the default, prints them to standard error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tw_on_warning(handler: WarningHandler, context: *mut c_void) {
    *HANDLER.write().unwrap_or_else(PoisonError::into_inner) = (handler, Context(context));
}

pub fn warn(warnings: &[Warning]) {
    let (handler, context) = *HANDLER.read().unwrap_or_else(PoisonError::into_inner);
    for message in warnings.iter().map(|warning| warning.spelled(as_option)) {
        match handler {
            // SAFETY: whoever set the handler gave it this context.
            Some(handler) => unsafe { handler(context.0, to_c(&message).as_ptr()) },
            None => _ = writeln!(std::io::stderr(), "tensorwire: warning: {message}"),
        }
    }
}
