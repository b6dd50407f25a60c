//! Named tensors of every dtype in one plain FlatBuffer, which any language reads with flatc's
//! output for `bundle.fbs`.
//!
//! Each tensor's `cells` are row-major and aligned to 64 bytes. Reading borrows them, and writing
//! shares them. A bundle must stay under 2 GiB.
//!
//! ```
//! use tensorwire::{Tensor, bridge::flatbuffer_bundle};
//!
//! let bias = Tensor::from_vec(&[2], vec![0.5f32, 1.5])?.with_name("bias");
//! let bundle = flatbuffer_bundle::encode(&bias)?.to_vec()?;
//! assert_eq!(&bundle[4..8], b"TWBN");
//! assert_eq!(flatbuffer_bundle::decode(&bundle)?, bias);
//! # Ok::<(), tensorwire::Error>(())
//! ```

use byteorder::{ByteOrder, LittleEndian};
use flatbuffers::{FlatBufferBuilder, InvalidFlatbuffer, VerifierOptions};

use super::schema::{self, BUNDLE_IDENTIFIER, Bundle, BundleArgs};
use super::table;
use crate::base::{EncodeOptions, Result, error, push, truncated};
use crate::codec::{
    Container, Count, Holds, Input, Listing, Output, Reading, Spec, no_member, verbs,
};
use crate::lazy::LazyTensor;
use crate::tensor::{ENTRY_OVERHEAD, Outgoing, Part, metadata_of};

/// The name and the text of each schema file. `bundle.fbs` includes `tensor.fbs`.
pub const SCHEMAS: &[(&str, &str)] = &[
    ("tensor.fbs", include_str!("../../../schema/tensor.fbs")),
    ("bundle.fbs", include_str!("../../../schema/bundle.fbs")),
];

pub(crate) static SPEC: Spec = Spec {
    name: "flatbuffer-bundle",
    extensions: &["fbb"],
    media_type: "application/x-flatbuffer-bundle",
    looks_like: |bytes| prefix_len(bytes).is_some(),
    holds: Holds { file_metadata: true, tensors: Count::Together, ..Holds::TENSORS },
    open,
    write,
    ..Spec::DEFAULTS
};

const ALIGNMENT: usize = 64;
const OFFSET_LEN: usize = 4;

verbs!();

/// 4 if the root has a size before it, else 0.
fn prefix_len(bytes: &[u8]) -> Option<usize> {
    [0, OFFSET_LEN].into_iter().find(|prefix| {
        bytes
            .get(prefix + OFFSET_LEN..)
            .is_some_and(|rest| rest.starts_with(BUNDLE_IDENTIFIER.as_bytes()))
    })
}

fn open<'a>(mut input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    input.peek_exact(3 * OFFSET_LEN)?;
    let prefix = prefix_len(input.peek(3 * OFFSET_LEN)?).ok_or_else(|| {
        error!(Malformed, "the identifier {BUNDLE_IDENTIFIER} is missing").at_byte(OFFSET_LEN)
    })?;
    let all = input.into_rest()?;
    table::check_flatbuffer_len(all.len() - prefix)?;
    let (storage, limits) = (all.load()?, reading.options.limits);
    let (bytes, mut untaken) = (storage.bytes(), all.len());
    let bundle = verified(bytes, prefix, reading)?;
    let mut header_len = table::entries(bundle.metadata())
        .map(|(key, value)| ENTRY_OVERHEAD + key.len() + value.len())
        .sum();
    let (mut members, mut described) = (Vec::new(), Vec::new());
    for tensor in bundle.tensors() {
        limits.check_header(header_len)?;
        let description = table::describe_with_cells(tensor, bytes, &limits);
        header_len += 3 * OFFSET_LEN * (1 + tensor.shape().len())
            + description.as_ref().map_or(0, |(own, _)| own.entry.label_bytes());
        push(&mut members, table::member(tensor))?;
        push(&mut described, Some(description))?;
    }
    limits.check_header(header_len)?;
    let metadata = metadata_of(table::entries(bundle.metadata()));
    let listing = Listing::new(members, move |index, reading| {
        let (description, cells) =
            described.get_mut(index).and_then(Option::take).ok_or_else(no_member)??;
        let (start, len) = (cells.start + description.data.start, description.data.len());
        // Any number of tensors may share one vector.
        reading.expansion.add(untaken, len)?;
        untaken = untaken.saturating_sub(len);
        description.into_lazy(storage.clone().claim(start, len)?.into(), start, &reading.options)
    });
    Ok(Container { metadata, ..Container::new(listing) })
}

fn verified<'b>(bytes: &'b [u8], prefix: usize, reading: &Reading) -> Result<Bundle<'b>> {
    let stated = if prefix == 0 {
        bytes.len()
    } else {
        prefix.saturating_add(LittleEndian::read_u32(bytes) as usize)
    };
    if stated > bytes.len() {
        return Err(truncated(bytes.len(), stated));
    } else if stated < bytes.len() {
        return Err(error!(Malformed, "bytes follow the bundle").at_byte(stated));
    }
    // The verifier counts a vector once for each table that points at it.
    let ordinary = table::verifier_options(bytes.len());
    let max_apparent_size =
        ordinary.max_apparent_size.saturating_add(reading.options.limits.expansion_len());
    let options = VerifierOptions {
        max_apparent_size,
        max_tables: ordinary.max_apparent_size / 8,
        ..ordinary
    };
    let root = if prefix == 0 {
        schema::root_as_bundle_with_opts(&options, bytes)
    } else {
        schema::size_prefixed_root_as_bundle_with_opts(&options, bytes)
    };
    root.map_err(|cause| match cause {
        InvalidFlatbuffer::ApparentSizeTooLarge => error!(
            LimitExceeded,
            "so many tensors share their cells that the expansion is over the limit"
        )
        .with_remedy(crate::base::Remedy::RaiseExpansionBytes),
        InvalidFlatbuffer::RangeOutOfBounds { range, .. } => truncated(bytes.len(), range.end),
        cause => table::invalid(&cause, 0),
    })
}

/// Offsets point forward, so the vectors can follow all the tables. Those are built with one empty
/// vector, and then pointed at their own.
fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let entries =
        options.metadata.iter().map(|(key, value)| ENTRY_OVERHEAD + key.len() + value.len());
    table::check_flatbuffer_len(
        tensors
            .iter()
            .map(|tensor| table::table_bytes(tensor.entry()))
            .chain(entries)
            .fold(0, usize::saturating_add),
    )?;
    let body = |(index, tensor): (usize, &LazyTensor<'a>)| {
        table::row_major_body(tensor, options).map_err(|error| tensor.blame_as(index, error))
    };
    let bodies = tensors.iter().enumerate().map(body).collect::<Result<Vec<_>>>()?;
    let mut builder = FlatBufferBuilder::new();
    let empty = Some(builder.create_vector::<u8>(&[]));
    let tables: Vec<_> = tensors
        .iter()
        .zip(&bodies)
        .map(|(tensor, body)| table::build_table(&mut builder, tensor.entry(), body.len(), empty))
        .collect();
    let args = BundleArgs {
        tensors: Some(builder.create_vector(&tables)),
        metadata: table::build_metadata(&mut builder, &options.metadata),
    };
    let root = Bundle::create(&mut builder, &args);
    schema::finish_bundle_buffer(&mut builder, root);
    let built = builder.finished_data();
    options.limits.check_header(built.len())?;
    let bundle = schema::root_as_bundle_with_opts(&table::verifier_options(built.len()), built)
        .map_err(|cause| table::invalid(&cause, 0))?;
    let (mut head, mut end, mut gaps) = (built.to_vec(), built.len(), Vec::new());
    for (tensor, body) in bundle.tensors().iter().zip(&bodies) {
        let start = (end + OFFSET_LEN).next_multiple_of(ALIGNMENT);
        table::check_flatbuffer_len(start.saturating_add(body.len()))?;
        let field =
            tensor._tab.loc() + usize::from(tensor._tab.vtable().get(schema::Tensor::VT_CELLS));
        LittleEndian::write_u32(head.split_at_mut(field).1, (start - OFFSET_LEN - field) as u32);
        gaps.push(
            [vec![0; start - OFFSET_LEN - end], (body.len() as u32).to_le_bytes().into()].concat(),
        );
        end = start + body.len();
    }
    out.put(Part::Ready(head.into()))?;
    gaps.into_iter().zip(bodies).try_for_each(|(gap, body)| {
        out.put(Part::Ready(gap.into())).and_then(|()| out.put_frame(body))
    })
}
