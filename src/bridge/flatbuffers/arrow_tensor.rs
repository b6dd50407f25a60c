//! Arrow's IPC `Tensor` message, as `pyarrow.ipc.write_tensor` writes it.
//!
//! It holds every dtype, dimension names, labels and any dense layout. Stock readers open the
//! integers, f16 to f64, and bool as u8; only Arrow C++ and pyarrow have one.
//!
//! ```
//! use tensorwire::ops::MemoryOrder;
//! use tensorwire::{Tensor, bridge::arrow_tensor, ndarray::Array2};
//!
//! let matrix = Array2::<f32>::eye(3);
//! let tensor = Tensor::try_from(matrix.t())?.with_dim_names(["to", "from"])?;
//! let back = arrow_tensor::decode(arrow_tensor::encode(&tensor)?.to_vec()?)?;
//! assert_eq!(back, tensor);
//! assert_eq!(back.memory_order(), MemoryOrder::ColumnMajor);
//! # Ok::<(), tensorwire::Error>(())
//! ```

use super::ipc::{self, Framed};
use super::schema::{Message, MessageArgs, MessageHeader, MetadataVersion};
use super::table;
use crate::base::{EncodeOptions, Limits, Result, error};
use crate::codec::wire::{self, Header, Refused, Step};
use crate::codec::{Member, Spec, verbs};
use crate::tensor::{Frame, Outgoing, Part};

pub(crate) static SPEC: Spec = Spec {
    name: "arrow-tensor",
    extensions: &["tensor"],
    media_type: "application/x-arrow-tensor",
    has_signature: |bytes| {
        matches!(ipc::peek_header_type(bytes), Some(ipc::TENSOR | ipc::SPARSE_TENSOR))
    },
    open: |input, _| wire::open(input, parse_header),
    write: wire::write_each!(encode_one),
    parse_header: Some(parse_header),
    ..Spec::DEFAULTS
};

verbs!(|input| wire::decode(&SPEC, input, parse_header), |tensor| encode_one(
    tensor,
    &EncodeOptions::new()
));

#[inline]
fn parse_header(bytes: &[u8], limits: &Limits) -> Result<Step> {
    let (flatbuffer, start) = match ipc::split(bytes, limits)? {
        Framed::Need(len) => return Ok(Step::Need(len)),
        Framed::End(len) => return Ok(Step::Skip(len)),
        Framed::Message { flatbuffer, start } => (flatbuffer, start),
    };
    let options = table::verifier_options(flatbuffer.len());
    let message = flatbuffers::root_with_opts::<Message<'_>>(&options, flatbuffer)
        .map_err(|cause| table::invalid(&cause, start))?;
    let version = message.version();
    if !matches!(version, MetadataVersion::V4 | MetadataVersion::V5) {
        return Err(error!(Unsupported, "the metadata version is {version:?}, not V4 or V5"));
    }
    let (len, body_len) = (start + flatbuffer.len(), ipc::body_len(message.bodyLength())?);
    let Some(tensor) = message.header_as_tensor() else {
        let header_type = message.header_type().0;
        let error = error!(
            Unsupported,
            "the message holds {}, not a Tensor",
            ipc::header_name(header_type)
        );
        if header_type != ipc::SPARSE_TENSOR {
            return Err(error);
        }
        let description =
            Err(Box::new(Refused { member: Member::default(), error: error.skippable() }));
        return Ok(Step::Header(Header { len, body_len, padding: 0, description }));
    };

    let data_end = table::data_range(tensor)?.end;
    if data_end > body_len {
        return Err(error!(
            Malformed,
            "the data ends at {data_end}, in a body of {body_len} bytes"
        ));
    }
    // Padding doesn't count, or a tensor of exactly the limit would fail.
    let counted_len = if body_len > data_end.saturating_add(64) { body_len } else { data_end };
    let description = table::describe_head(tensor, message.custom_metadata(), counted_len);
    Ok(Step::Header(Header { len, body_len, padding: 0, description }))
}

fn encode_one<'a>(tensor: &impl Outgoing<'a>, options: &EncodeOptions) -> Result<Frame<'a>> {
    let mut frame = table::body(tensor, options)?;
    let data_len = frame.len();
    frame.push(Part::padding_after(data_len));
    let head = table::build_head(tensor.entry(), data_len, options, |builder, tensor| {
        let args = MessageArgs {
            version: MetadataVersion::V5,
            header_type: MessageHeader::Tensor,
            header: Some(tensor.as_union_value()),
            bodyLength: frame.len() as i64,
            custom_metadata: None,
        };
        let message = Message::create(builder, &args);
        builder.finish_minimal(message);
        let len = (8 + builder.finished_data().len()).next_multiple_of(64);
        let mut head = Vec::with_capacity(len);
        head.extend_from_slice(&ipc::CONTINUATION);
        head.extend_from_slice(&(len as i32 - 8).to_le_bytes());
        head.extend_from_slice(builder.finished_data());
        head.resize(len, 0);
        head
    })?;
    frame.set_head(head);
    Ok(frame)
}
