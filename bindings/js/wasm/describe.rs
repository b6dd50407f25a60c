//! The library's tables, from which the package's types are made.

use serde_json::{Value, json};
use tensorwire::internal::PACKING_KEYS;
use tensorwire::options::OPTIONS;
use tensorwire::{DType, Format};

use crate::options::{camel_case, is_offered};

pub fn tables() -> Value {
    let options = OPTIONS
        .iter()
        .filter(|setting| is_offered(setting) && !setting.is_about_files)
        .map(|setting| {
            json!({
                "name": camel_case(setting.name),
                "group": format!("{:?}", setting.group),
                "kind": format!("{:?}", setting.kind),
                "value": setting.value_name,
                "help": setting.help,
                "choices": (setting.choices)(),
            })
        });
    let formats = Format::ALL.iter().map(|format| {
        // An output here is one file, and Zarr's is a folder.
        let is_writable = format.is_writable() && format.name() != "zarr";
        json!({ "name": format.name(), "extensions": format.extensions(), "isWritable": is_writable })
    });
    let dtypes = DType::ALL.iter().map(|dtype| json!({ "name": dtype.name(), "array": array_of(*dtype), "width": dtype.width().unwrap_or(0) }));
    json!({ "options": Vec::from_iter(options), "formats": Vec::from_iter(formats), "dtypes": Vec::from_iter(dtypes), "packing": PACKING_KEYS })
}

/// A complex number is two floats, and what JavaScript lacks is its bits.
fn array_of(dtype: DType) -> &'static str {
    match dtype {
        DType::F32 | DType::Complex64 => "Float32Array",
        DType::F64 | DType::Complex128 => "Float64Array",
        DType::I8 => "Int8Array",
        DType::I16 => "Int16Array",
        DType::I32 => "Int32Array",
        DType::I64 => "BigInt64Array",
        DType::U32 => "Uint32Array",
        DType::U64 => "BigUint64Array",
        _ if dtype.width() == Some(2) => "Uint16Array",
        _ => "Uint8Array",
    }
}
