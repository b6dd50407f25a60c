//! A tensor in a table of your own schema, with the `flatbuffers` crate at version 25. A later major
//! version will get a module beside this one.
//!
//! Include `tensor.fbs`, which `tensorwire schema` prints, and give your table a field of the type
//! `tensorwire.Tensor`. [`add`] then gives the offset for that field, and [`read`] takes the `_tab`
//! of what your generated code reads from it. `examples/request/` is a whole program.

use bytes::Bytes;
pub use flatbuffers;
use flatbuffers::{
    Allocator, FlatBufferBuilder, Push, PushAlignment, Table, Verifiable, Verifier, WIPOffset,
};

use super::{schema, table};
use crate::base::{DecodeOptions, EncodeOptions, Result, Storage, error};
use crate::tensor::{Outgoing, Tensor};

const ALIGNMENT: usize = 64;

/// Adds a tensor with its cells, and gives the offset of its table. `T` is the `Tensor` type that
/// your own flatc run has generated.
///
/// The cells are row-major, and lie at a multiple of 64 bytes from the start of the finished buffer.
/// A builder copies all that it has whenever it grows, so reuse one, or give it the capacity. As for
/// any table, call this before you start the one that holds it.
///
/// # Errors
///
/// [`LimitExceeded`](crate::ErrorKind::LimitExceeded) if the buffer would reach 2 GiB, which leaves
/// the builder as it was; [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
pub fn add<'f, T, A: Allocator + 'f>(
    builder: &mut FlatBufferBuilder<'f, A>,
    tensor: &Tensor<'_>,
) -> Result<WIPOffset<T>> {
    let body = table::row_major_body(tensor, &EncodeOptions::new())?;
    let needed = [
        builder.unfinished_data().len(),
        2 * ALIGNMENT,
        body.len(),
        table::table_bytes(tensor.entry()),
    ];
    table::check_flatbuffer_len(needed.into_iter().fold(0, usize::saturating_add))?;
    let body = body.into_storage()?;
    builder.push(Aligning);
    // A buffer is built from its end.
    (0..body.len().wrapping_neg() % ALIGNMENT).for_each(|_| _ = builder.push(0u8));
    let cells = builder.create_vector(body.bytes());
    Ok(WIPOffset::new(table::build_table(builder, tensor.entry(), body.len(), Some(cells)).value()))
}

/// The tensor of a table, which borrows its cells. The table is verified as ours, whatever it was
/// read as. Of the options, only the limits apply.
///
/// # Errors
///
/// Those of [decoding](crate::bridge#errors).
pub fn read<'a>(table: Table<'a>, options: &DecodeOptions) -> Result<Tensor<'a>> {
    read_in(table.buf().into(), table, options)
}

/// As [`read`], for a table that lies in `bytes`. The tensor shares them, and borrows nothing.
///
/// # Errors
///
/// The same as there, and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the table lies
/// elsewhere.
pub fn read_shared(
    bytes: &Bytes,
    table: Table<'_>,
    options: &DecodeOptions,
) -> Result<Tensor<'static>> {
    let start = table.buf().as_ptr().addr().wrapping_sub(bytes.as_ptr().addr());
    let buffer = Storage::from(bytes.clone()).claim(start, table.buf().len());
    read_in(
        buffer.map_err(|_| error!(InvalidArgument, "the table doesn't lie in these bytes"))?,
        table,
        options,
    )
}

/// `buffer` has the table's own bytes.
fn read_in<'a>(
    buffer: Storage<'a>,
    table: Table<'_>,
    options: &DecodeOptions,
) -> Result<Tensor<'a>> {
    let verifying = table::verifier_options(table.buf().len());
    let verified =
        schema::Tensor::run_verifier(&mut Verifier::new(&verifying, table.buf()), table.loc());
    verified
        .map_err(|cause| table::invalid(&cause, table.loc()).within("the table is no tensor"))?;
    let (description, cells) =
        table::describe_with_cells(schema::Tensor { _tab: table }, table.buf(), &options.limits)?;
    description.into_tensor(buffer, cells.start, options)
}

/// Takes no room, and aligns the builder. flatc's Rust ignores `force_align`.
struct Aligning;

#[allow(unsafe_code)]
impl Push for Aligning {
    type Output = ();

    // SAFETY: the trait makes this function unsafe; it does nothing.
    unsafe fn push(&self, _: &mut [u8], _: usize) {}

    fn alignment() -> PushAlignment {
        PushAlignment::new(ALIGNMENT)
    }
}
