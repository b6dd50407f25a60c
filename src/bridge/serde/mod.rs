//! `Serialize` and `Deserialize` for [`Tensor`] and [`DType`].

mod de;
mod raw;
mod ser;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::dtype::DType;
use crate::tensor::Tensor;

/// A dtype is serialized as its name.
impl Serialize for DType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for DType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

/// A format that people read gets the form of the `json` format, and any other the raw bytes of the
/// elements. Both keep every bit.
///
/// ```
/// use tensorwire::Tensor;
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Request {
///     id: u64,
///     image: Tensor<'static>,
/// }
///
/// let json = r#"{"id":7,"image":{"dtype":"u8","shape":[1,2],"data":[[3,4]]}}"#;
/// let request: Request = serde_json::from_str(json)?;
/// assert_eq!(serde_json::to_string(&request)?, json);
/// # Ok::<(), serde_json::Error>(())
/// ```
impl Serialize for Tensor<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            ser::serialize(self, serializer)
        } else {
            raw::serialize(self, serializer)
        }
    }
}

/// It validates as `decode` does, under the default limits. The tensor borrows nothing.
impl<'de> Deserialize<'de> for Tensor<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            de::deserialize(deserializer)
        } else {
            raw::deserialize(deserializer)
        }
    }
}
