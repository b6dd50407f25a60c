//! A tensor in a table of the user's own schema. Only bytes and offsets pass between their version of
//! the `flatbuffers` crate and ours.

use bytes::Bytes;
use flatbuffers::FlatBufferBuilder;

use super::table::{self, TableReader};
use crate::base::{DecodeOptions, EncodeOptions, Result, Storage, error, to_usize};
use crate::tensor::{Outgoing, Tensor};

pub(super) const ALIGNMENT: usize = 64;

/// A tensor as it is to lie in a buffer: `head`, then the length of `cells`, then those.
pub(super) struct EmbeddedParts<'a> {
    pub head: Vec<u8>,
    pub cells: Storage<'a>,
    /// How far the table lies before that length.
    pub table_distance: u32,
}

/// `used` is the number of bytes that the user's builder has already.
pub(super) fn parts<'a>(tensor: &Tensor<'a>, used: usize) -> Result<EmbeddedParts<'a>> {
    let body = table::row_major_body(tensor, &EncodeOptions::new())?;
    table::check_flatbuffer_len(used.saturating_add(room_for(tensor, body.len())))?;
    // A buffer is built from its end, so this empty vector is last, where the real one will be.
    let mut builder = FlatBufferBuilder::new();
    let cells = builder.create_vector::<u8>(&[]);
    let table = table::build_table(&mut builder, tensor.entry(), body.len(), Some(cells), None);
    let built = builder.unfinished_data();
    let head = built.split_at(built.len() - cells.value() as usize).0.into();
    Ok(EmbeddedParts {
        head,
        cells: body.into_storage()?,
        table_distance: table.value() - cells.value(),
    })
}

/// More than a tensor takes in a builder, with its padding.
fn room_for(tensor: &Tensor<'_>, body_len: usize) -> usize {
    body_len.saturating_add(table::table_bytes(tensor.entry())).saturating_add(2 * ALIGNMENT)
}

pub(super) fn capacity(tensors: &[Tensor<'_>], other_bytes: usize) -> Result<usize> {
    let mut needed = other_bytes.saturating_add(ALIGNMENT);
    for tensor in tensors {
        let body = table::row_major_body(tensor, &EncodeOptions::new())?;
        needed = needed.saturating_add(room_for(tensor, body.len()));
    }
    table::check_flatbuffer_len(needed).map(|()| needed.next_multiple_of(ALIGNMENT))
}

/// flatc gives each table a type of its own, but no trait that tells one from another.
pub(super) fn check_is_tensor<T>() -> Result<()> {
    let name = std::any::type_name::<T>().split('<').next().unwrap_or_default();
    if name.ends_with("::Tensor") || name.ends_with("::Table") {
        return Ok(());
    }
    Err(error!(InvalidArgument, "the field takes a {name}, and not a tensorwire.Tensor"))
}

pub(super) fn read<'a>(
    buffer: Storage<'a>,
    position: usize,
    options: &DecodeOptions,
) -> Result<Tensor<'a>> {
    let carried =
        TableReader::new(buffer.clone().into(), options.limits).tensor_at(position as u64);
    let carried = carried.map_err(|error| match error.kind() {
        crate::base::ErrorKind::LimitExceeded => error,
        _ => error!(Malformed, "the table is no tensor: {error}"),
    })?;
    carried.description?.into_tensor(buffer, to_usize(carried.cells_start), options)
}

/// The part of `bytes` that `buffer` borrows.
pub(super) fn shared(bytes: &Bytes, buffer: &[u8]) -> Result<Storage<'static>> {
    let start = buffer.as_ptr().addr().wrapping_sub(bytes.as_ptr().addr());
    let shared = Storage::from(bytes.clone()).slice(start, buffer.len());
    shared.map_err(|_| error!(InvalidArgument, "the table doesn't lie in these bytes"))
}

/// Defines the public module for one major version of the crate.
macro_rules! module {
    ($module:ident, $crate_name:ident, $version:literal) => {
        #[doc = concat!("A tensor in a table of your own schema, with `flatbuffers` ", $version, ".")]
        ///
        /// Include `tensor.fbs`, which `tensorwire schema` prints, and give your table a field of the
        /// type `tensorwire.Tensor`. `add` then gives the offset for that field, and `read` takes the
        /// `_tab` of what your generated code reads from it. `examples/request/` is a whole program.
        pub mod $module {
            pub use ::$crate_name as flatbuffers;
            use bytes::Bytes;

            use self::flatbuffers::{
                Allocator, FlatBufferBuilder, Follow, Push, PushAlignment, Table, WIPOffset,
            };
            use super::embedded::{self, ALIGNMENT};
            use crate::base::{DecodeOptions, Result};
            use crate::tensor::Tensor;

            /// Adds a tensor with its elements, and gives the offset of its table. `T` is the `Tensor`
            /// type that your own flatc run has generated. What is no table doesn't compile:
            ///
            /// ```compile_fail
            #[doc = concat!("use tensorwire::bridge::", stringify!($module), "::{add, flatbuffers::*};")]
            /// let tensor = tensorwire::Tensor::scalar(1u8).unwrap();
            /// let name: WIPOffset<&str> = add(&mut FlatBufferBuilder::new(), &tensor).unwrap();
            /// ```
            ///
            /// ```compile_fail
            #[doc = concat!("use tensorwire::bridge::", stringify!($module), "::{add, flatbuffers::*};")]
            /// let tensor = tensorwire::Tensor::scalar(1u8).unwrap();
            /// let bytes: WIPOffset<Vector<u8>> = add(&mut FlatBufferBuilder::new(), &tensor).unwrap();
            /// ```
            ///
            /// The elements are row-major, and lie at a multiple of 64 bytes from the start of the
            /// finished buffer. A builder copies all that it has whenever it grows, so reuse one, or give
            /// it the [`capacity`]. As for any table, call this before you start the one that holds it.
            ///
            /// # Errors
            ///
            /// [`LimitExceeded`](crate::ErrorKind::LimitExceeded) if the buffer would reach 2 GiB, which
            /// leaves the builder as it was; [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `T` is
            /// another of your tables; [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
            pub fn add<'f, 't, T: Follow<'t, Inner = T> + PartialEq, A: Allocator + 'f>(
                builder: &mut FlatBufferBuilder<'f, A>,
                tensor: &Tensor<'_>,
            ) -> Result<WIPOffset<T>> {
                const { assert!(size_of::<T>() == size_of::<Table<'_>>(), "the field takes no table") };
                embedded::check_is_tensor::<T>()?;
                let parts = embedded::parts(tensor, builder.unfinished_data().len())?;
                builder.push(Aligning);
                // A buffer is built from its end. A string is a vector with a NUL after it, and the only kind
                // that the builder copies in one piece.
                (0..(parts.cells.len() + 1).wrapping_neg() % ALIGNMENT)
                    .for_each(|_| _ = builder.push(0u8));
                let cells = builder.create_byte_string(parts.cells.bytes());
                parts.head.iter().rev().for_each(|byte| _ = builder.push(*byte));
                Ok(WIPOffset::new(cells.value() + parts.table_distance))
            }

            /// The capacity with which a builder takes these tensors, and `other_bytes` of your own, without
            /// growing. A builder fills its memory from the end, so the elements are aligned there only with
            /// a capacity such as this one, which is a multiple of 64.
            ///
            /// # Errors
            ///
            /// [`LimitExceeded`](crate::ErrorKind::LimitExceeded) if the buffer would reach 2 GiB.
            pub fn capacity(tensors: &[Tensor<'_>], other_bytes: usize) -> Result<usize> {
                embedded::capacity(tensors, other_bytes)
            }

            /// The tensor of a table, which borrows its elements. The table is checked as ours, whatever
            /// it was read as. Of the options, only the limits apply.
            ///
            /// # Errors
            ///
            /// Those of [decoding](crate::bridge#errors).
            pub fn read<'a>(table: Table<'a>, options: &DecodeOptions) -> Result<Tensor<'a>> {
                embedded::read(table.buf().into(), table.loc(), options)
            }

            /// As [`read`], for a table that lies in `bytes`. The tensor shares them, and borrows nothing.
            ///
            /// # Errors
            ///
            /// The same as there, and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the table
            /// lies elsewhere.
            pub fn read_shared(
                bytes: &Bytes,
                table: Table<'_>,
                options: &DecodeOptions,
            ) -> Result<Tensor<'static>> {
                embedded::read(embedded::shared(bytes, table.buf())?, table.loc(), options)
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
        }
    };
}
pub(super) use module;
