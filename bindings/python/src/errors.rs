//! The library's errors and warnings as Python's.

use std::ffi::CString;

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use tensorwire::{ErrorKind, Remedy, Warning};

pyo3::import_exception!(tensorwire._errors, Error);
pyo3::import_exception!(tensorwire._errors, Notice);

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for tensorwire::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| match error.io_error() {
            // With its number, Python picks the subclass, such as FileNotFoundError.
            Some(io) => io.raw_os_error().map_or_else(
                || PyOSError::new_err(error.reason()),
                |number| PyOSError::new_err((number, error.reason())),
            ),
            None => {
                let advice = error
                    .remedy()
                    .and_then(in_python)
                    .map(|advice| format!("; {advice}"))
                    .unwrap_or_default();
                Error::new_err((error.reason() + &advice, format!("{:?}", error.kind())))
            }
        })
    }
}

pub fn refusal(kind: ErrorKind, message: impl ToString) -> PyErr {
    Error::new_err((message.to_string(), format!("{kind:?}")))
}

fn in_python(remedy: Remedy) -> Option<&'static str> {
    Some(match remedy {
        Remedy::DropDimNames => "remove them with Tensor.without_dim_names()",
        Remedy::Cast => "convert it with Tensor.cast(\"f32\")",
        Remedy::StateMediaTags | Remedy::PrefixMediaTags => "say which dialect with media_tags=",
        Remedy::Select => "choose with select=",
        Remedy::ChangeRows => "choose other rows=",
        Remedy::RaiseTensorBytes => "raise max_tensor_bytes=",
        Remedy::RaiseHeaderBytes => "raise max_header_bytes=",
        Remedy::RaiseRank => "raise max_rank=",
        Remedy::RaiseExpansionBytes => "raise max_expansion_bytes=",
        Remedy::RaiseTensors => "raise max_tensors=",
        Remedy::RaiseInputBytes => "raise max_input_bytes=",
        Remedy::StateInputFormat | Remedy::StateOutputFormat => "say which with format=",
        Remedy::ChooseDuplicates => "choose with on_duplicate=",
        Remedy::AllowRagged => "pass ragged=True for a tensor for each row",
        Remedy::Rename => "give it another with Tensor(tensor, name=...)",
        Remedy::Round => "pass mode=\"round\"",
        Remedy::Saturate => "pass mode=\"saturate\"",
        _ => return None,
    })
}

pub fn warn(py: Python<'_>, warnings: &[Warning]) -> PyResult<()> {
    // The level passes over the package's own function.
    warnings.iter().try_for_each(|warning| {
        PyErr::warn(py, py.get_type::<Notice>().as_any(), &CString::new(warning.to_string())?, 2)
    })
}
