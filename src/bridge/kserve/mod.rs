//! The Open Inference Protocol over HTTP, as Triton, KServe and MLServer speak it.
//!
//! The four verbs read a request or a response, with or without binary parts, and write a request in
//! JSON. A [`Message`] also has the id, the parameters and the choice of the binary form.
//!
//! ```
//! use tensorwire::bridge::kserve::{Message, Part};
//! use tensorwire::{DecodeOptions, EncodeOptions, Tensor};
//!
//! let image = Tensor::from_vec(&[1, 2], vec![3u8, 4])?.with_name("image");
//! let request = Message::request([Part::new(image.clone()).binary(true)]);
//! let (body, header_len) = request.encode(&EncodeOptions::new())?;
//! let received = Message::decode(body.to_vec()?, header_len, &DecodeOptions::new())?;
//! assert_eq!(received.parts[0].tensor, image);
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod read;
mod write;

pub use serde_json;
use serde_json::{Map, Value};

use crate::base::{DecodeOptions, EncodeOptions, Result, Storage};
use crate::codec::{Count, Holds, Output, Spec, verbs};
use crate::dtype::DType;
use crate::tensor::{Frame, Outgoing, Tensor};

pub(crate) static SPEC: Spec = Spec {
    name: "kserve",
    media_type: "application/x-kserve",
    holds: Holds {
        dtype: |dtype| dtype.code_in(DATATYPES).is_some(),
        names: true,
        tensors: Count::Together,
        ..Holds::ELEMENTS
    },
    open: read::open,
    write: write::request,
    ..Spec::DEFAULTS
};

const DATATYPES: &[(DType, &str)] = &[
    (DType::Bool, "BOOL"),
    (DType::U8, "UINT8"),
    (DType::U16, "UINT16"),
    (DType::U32, "UINT32"),
    (DType::U64, "UINT64"),
    (DType::I8, "INT8"),
    (DType::I16, "INT16"),
    (DType::I32, "INT32"),
    (DType::I64, "INT64"),
    (DType::F16, "FP16"),
    (DType::F32, "FP32"),
    (DType::F64, "FP64"),
    (DType::BF16, "BF16"),
    (DType::String, "BYTES"),
    (DType::Binary, "BYTES"),
];

const BINARY_DATA_SIZE: &str = "binary_data_size";
const SHARED_MEMORY_REGION: &str = "shared_memory_region";
/// The parameter that marks binary elements which would pass for text.
const DTYPE_PARAMETER: &str = "tensorwire:dtype";

/// The HTTP header that has the length of the JSON, where binary parts follow it.
pub const HEADER_LENGTH: &str = "inference-header-content-length";

verbs!();

/// The dtype of a datatype, such as `FP32`. `BYTES` is binary, since it may hold any bytes.
pub fn dtype_of(datatype: &str) -> Option<DType> {
    DATATYPES.iter().rfind(|(_, name)| *name == datatype).map(|(dtype, _)| *dtype)
}

/// The datatype of a dtype, if the protocol has one for it.
pub fn datatype_of(dtype: DType) -> Option<&'static str> {
    dtype.code_in(DATATYPES)
}

/// A request or a response.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Message<'a> {
    /// Whether its tensors are `outputs`, and not `inputs`.
    pub is_response: bool,
    /// All its other keys, such as `id`, `parameters`, and the `outputs` that a request asks for.
    pub fields: Map<String, Value>,
    /// Its tensors.
    pub parts: Vec<Part<'a>>,
    /// Its tensors in shared memory, each with its place among all tensors.
    pub shared: Vec<(usize, Shared)>,
}

/// A tensor whose elements lie in Triton's shared memory, and so not in its [`Message`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shared {
    /// Its name.
    pub name: String,
    /// Such as `FP32`.
    pub datatype: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// Those of an input say where it lies.
    pub parameters: Map<String, Value>,
}

impl Shared {
    /// One with these fields.
    pub fn new(
        name: String,
        datatype: String,
        shape: Vec<usize>,
        parameters: Map<String, Value>,
    ) -> Self {
        Self { name, datatype, shape, parameters }
    }
}

/// A tensor of a [`Message`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Part<'a> {
    /// The tensor, which carries the name.
    pub tensor: Tensor<'a>,
    /// Its own parameters, less `binary_data_size`.
    pub parameters: Map<String, Value>,
    /// Whether its elements follow the JSON.
    pub is_binary: bool,
}

impl<'a> Part<'a> {
    /// A part that goes in JSON, and has no parameters.
    pub fn new(tensor: Tensor<'a>) -> Self {
        Self { tensor, parameters: Map::new(), is_binary: false }
    }

    /// A binary part from its payload, which gRPC calls raw contents. Of the options, only the limits apply.
    ///
    /// # Errors
    ///
    /// Those of [decoding](crate::bridge#errors).
    pub fn from_payload(
        datatype: &str,
        shape: Vec<usize>,
        parameters: Map<String, Value>,
        payload: impl Into<Storage<'a>>,
        options: &DecodeOptions,
    ) -> Result<Self> {
        read::part(datatype, shape, parameters, &payload.into(), &options.limits)
    }

    /// The inverse of [`from_payload`](Self::from_payload).
    ///
    /// # Errors
    ///
    /// Those of [encoding](crate::bridge#errors).
    pub fn payload(&self, options: &EncodeOptions) -> Result<Frame<'a>> {
        let mut out = Output::to_frame();
        SPEC.accept(self.tensor.entry(), &mut out.warnings)?;
        out.put(write::payload(&self.tensor.lazy(), options)?.0)?;
        Ok(out.into_frame())
    }

    /// Sets [`is_binary`](Self::is_binary).
    #[must_use]
    pub fn binary(self, is_binary: bool) -> Self {
        Self { is_binary, ..self }
    }
}

impl<'a> Message<'a> {
    /// A request with these inputs.
    pub fn request(parts: impl IntoIterator<Item = Part<'a>>) -> Self {
        let parts = parts.into_iter().collect();
        Self { is_response: false, fields: Map::new(), parts, shared: Vec::new() }
    }

    /// A response with these outputs.
    pub fn response(parts: impl IntoIterator<Item = Part<'a>>) -> Self {
        Self { is_response: true, ..Self::request(parts) }
    }

    /// Decodes a body. `header_len` is the value of [`HEADER_LENGTH`], if that came with it. Binary
    /// numbers share the input. Of the options, only the limits apply.
    ///
    /// # Errors
    ///
    /// Those of [decoding](crate::bridge#errors).
    pub fn decode(
        input: impl Into<Storage<'a>>,
        header_len: Option<usize>,
        options: &DecodeOptions,
    ) -> Result<Self> {
        read::message(input.into(), header_len, &options.limits, |_| false)
    }

    /// As [`decode`](Self::decode), for the response to this request. Only the request tells which outputs
    /// have gone to shared memory.
    ///
    /// # Errors
    ///
    /// The same as there.
    pub fn decode_response<'r>(
        &self,
        input: impl Into<Storage<'r>>,
        header_len: Option<usize>,
        options: &DecodeOptions,
    ) -> Result<Message<'r>> {
        read::message(input.into(), header_len, &options.limits, |output| self.wants_shared(output))
    }

    /// Encodes a body, and gives the value for [`HEADER_LENGTH`] if any part is binary.
    ///
    /// # Errors
    ///
    /// Those of [encoding](crate::bridge#errors). JSON holds no bytes that
    /// are not UTF-8.
    pub fn encode(&self, options: &EncodeOptions) -> Result<(Frame<'a>, Option<usize>)> {
        let (mut out, mut tensors) = (Output::to_frame(), Vec::new());
        for (index, part) in self.parts.iter().enumerate() {
            SPEC.accept(part.tensor.entry(), &mut out.warnings)
                .map_err(|error| error.in_tensor(index, part.tensor.name()))?;
            tensors.push(part.tensor.lazy());
        }
        let forms = self.parts.iter().map(|part| (&part.parameters, part.is_binary));
        let header_len = write::message(self, &tensors, forms, options, &mut out)?;
        Ok((out.into_frame(), self.parts.iter().any(|part| part.is_binary).then_some(header_len)))
    }

    /// Whether a request asks for this output in the binary form.
    pub fn wants_binary(&self, output: &str) -> bool {
        let own = self.parameters_of(output).and_then(|own| own.get("binary_data"));
        own.or(self.fields.get("parameters").and_then(|all| all.get("binary_data_output")))
            == Some(&Value::Bool(true))
    }

    /// Whether a request asks for this output to go to shared memory.
    pub fn wants_shared(&self, output: &str) -> bool {
        self.parameters_of(output).is_some_and(is_shared)
    }

    fn parameters_of(&self, output: &str) -> Option<&Map<String, Value>> {
        let mut asked = self.fields.get("outputs")?.as_array()?.iter();
        asked
            .find(|asked| asked.get("name").is_some_and(|name| name == output))?
            .get("parameters")?
            .as_object()
    }

    /// Makes a request ask for the binary form of all its outputs that are not to go to shared memory;
    /// or else says nothing of that.
    pub fn set_binary_outputs(&mut self, is_binary: bool) {
        let asked =
            self.fields.get_mut("outputs").and_then(Value::as_array_mut).into_iter().flatten();
        for output in asked.filter_map(Value::as_object_mut) {
            let is_shared =
                output.get("parameters").and_then(Value::as_object).is_some_and(is_shared);
            set_flag(output, "binary_data", is_binary && !is_shared);
        }
        set_flag(&mut self.fields, "binary_data_output", is_binary);
    }
}

/// Whether a tensor with these parameters has its elements in Triton's shared memory.
pub fn is_shared(parameters: &Map<String, Value>) -> bool {
    parameters.contains_key(SHARED_MEMORY_REGION)
}

fn set_flag(owner: &mut Map<String, Value>, key: &str, is_set: bool) {
    let mut parameters =
        if let Some(Value::Object(own)) = owner.remove("parameters") { own } else { Map::new() };
    parameters.remove(key);
    if is_set {
        parameters.insert(key.into(), true.into());
    }
    if !parameters.is_empty() {
        owner.insert("parameters".into(), parameters.into());
    }
}
