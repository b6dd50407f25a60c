//! Errors and warnings, and the guard that no panic passes.

use std::ffi::{CString, c_char, c_void};
use std::io::Write;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};
use std::sync::{PoisonError, RwLock};

use tensorwire::Warning;

use crate::arguments::{Context, as_option, given, to_c};

/// Why a call failed.
pub struct Error {
    kind: CString,
    message: CString,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn invalid(message: &str) -> Self {
        Self { kind: c"InvalidArgument".into(), message: to_c(message) }
    }
}

impl From<tensorwire::Error> for Error {
    fn from(error: tensorwire::Error) -> Self {
        Self {
            kind: to_c(&format!("{:?}", error.kind())),
            message: to_c(&error.spelled(as_option)),
        }
    }
}

pub fn guard(call: impl FnOnce() -> Result<()>) -> Option<Box<Error>> {
    let panicked = |_| Err(Error { kind: c"Internal".into(), message: c"internal error".into() });
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(panicked).err().map(Box::new)
}

/// As [`guard`], for a call that makes an object.
pub fn make<T>(
    out: Option<&mut MaybeUninit<*mut T>>,
    call: impl FnOnce() -> Result<T>,
) -> Option<Box<Error>> {
    guard(|| {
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
/// "OutOfMemory", "InvalidArgument", "Io" or "Internal". Later versions may have more.
#[unsafe(no_mangle)]
pub extern "C" fn tw_error_kind(error: Option<&Error>) -> *const c_char {
    error.map_or(null(), |error| error.kind.as_ptr())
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
