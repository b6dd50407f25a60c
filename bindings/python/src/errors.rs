//! The library's errors and warnings as Python's.

use std::cell::Cell;
use std::ffi::CString;
use std::time::{Duration, Instant};

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use tensorwire::report::Remedy;
use tensorwire::{ErrorKind, Warning};

use crate::options::{UNCHANGING, Use};

pyo3::import_exception!(tensorwire._errors, Error);
pyo3::import_exception!(tensorwire._errors, Notice);

thread_local! {
/// What a signal's handler has raised during the present call, such as KeyboardInterrupt.
static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
static LAST_CHECK: Cell<Instant> = Cell::new(Instant::now());
}

/// Looking for signals takes the GIL, which another thread may hold for milliseconds.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

fn has_raised() -> bool {
    let mut raised = RAISED.take();
    if raised.is_none() && LAST_CHECK.get().elapsed() >= CHECK_INTERVAL {
        LAST_CHECK.set(Instant::now());
        raised = Python::attach(|py| py.check_signals()).err();
    }
    let has_raised = raised.is_some();
    RAISED.set(raised);
    has_raised
}

pub fn keep_raised(raised: PyErr) {
    RAISED.set(Some(raised));
}

/// Runs long work without the GIL, and stops it if a signal's handler raises.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> T {
    py.detach(|| tensorwire::ops::interruptible(has_raised, work))
}

pub trait OrRaise<T>: Sized {
    /// Raises the error, with advice that names only options of `usage`. What a signal has raised comes first.
    fn or_raise_in(self, usage: &Use) -> PyResult<T>;

    fn or_raise(self) -> PyResult<T> {
        self.or_raise_in(&UNCHANGING)
    }
}

impl<T> OrRaise<T> for tensorwire::Result<T> {
    fn or_raise_in(self, usage: &Use) -> PyResult<T> {
        RAISED.take().map_or(Ok(()), Err)?;
        self.map_err(|error| match error.io_error() {
            // With its number, Python picks the subclass, such as FileNotFoundError.
            Some(io) => match io.raw_os_error() {
                Some(number) => PyOSError::new_err((number, error.reason())),
                None => std::io::Error::new(io.kind(), error.reason()).into(),
            },
            None => Error::new_err((
                with_advice(&error, usage),
                format!("{:?}", error.kind()),
                error.reason(),
            )),
        })
    }
}

pub fn refusal(kind: ErrorKind, message: impl ToString) -> PyErr {
    Error::new_err((message.to_string(), format!("{kind:?}")))
}

fn with_advice(error: &tensorwire::Error, usage: &Use) -> String {
    let message = error.spelled_for(usage.spelling, |setting| usage.takes(setting));
    let without_option = match error.remedy() {
        _ if message != error.reason() => return message,
        Some(Remedy::DropDimNames) => "remove them with Tensor.without_dim_names()",
        Some(Remedy::Rename) => "give it another name",
        _ => return message,
    };
    format!("{message}; {without_option}")
}

pub fn warn(py: Python<'_>, warnings: &[Warning]) -> PyResult<()> {
    warn_in(py, warnings, &UNCHANGING)
}

pub fn spelled(warning: &Warning, usage: &Use) -> String {
    warning.spelled_for(usage.spelling, |setting| usage.takes(setting))
}

pub fn warn_in(py: Python<'_>, warnings: &[Warning], usage: &Use) -> PyResult<()> {
    for warning in warnings {
        let message = spelled(warning, usage);
        // The level passes over the package's own function.
        PyErr::warn(py, py.get_type::<Notice>().as_any(), &CString::new(message)?, 2)?;
    }
    Ok(())
}
