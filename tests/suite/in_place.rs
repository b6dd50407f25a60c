//! Messages in a buffer of the caller's.

use ::flatbuffers::{FlatBufferBuilder, Table};
use tensorwire::bridge::flatbuffers_25;
use tensorwire::*;

use crate::support::*;

#[test]
fn the_first_message_of_a_buffer_is_decoded_with_its_length() {
    for (format, dtype) in
        STREAMABLE.into_iter().flat_map(|one| [(one, DType::I16), (one, DType::String)])
    {
        let (mut bytes, options) = (encode(format, &[sample(dtype)]), DecodeOptions::new());
        let len = bytes.len();
        bytes.extend([0xab; 100]);
        assert_eq!(format.decode_first(&bytes, &options).unwrap(), (vec![sample(dtype)], len));
        assert_refused(
            format.decode_first(&bytes[..len / 2], &options),
            ErrorKind::Truncated,
            "lacks",
        );
    }
}

#[test]
fn reserved_elements_give_the_same_message_or_the_format_is_refused() {
    let (tensor, options) = (counting(DType::F32, &[3, 2]).with_name("x"), EncodeOptions::new());
    let like = Tensor::scalar(0f32).unwrap().broadcast(&[3, 2]).unwrap().with_name("x").lazy();
    let (mut slot, mut taken) = ([0u64; 1024], Vec::new());
    let slot: &mut [u8] = bytemuck::cast_slice_mut(&mut slot);
    for format in writable() {
        let Ok((elements, len)) = format.reserve::<f32>(&like, &options, slot) else { continue };
        elements.copy_from_slice(tensor.as_slice().unwrap());
        assert_eq!(slot[..len], encode(*format, std::slice::from_ref(&tensor)), "{format}");
        taken.push(*format);
    }
    assert!(
        [Format::ArrowTensor, Format::Flatbuffer, Format::Npy]
            .iter()
            .all(|one| taken.contains(one))
    );
    assert_refused(
        Format::Npz.reserve::<f32>(&like, &options, slot),
        ErrorKind::InvalidArgument,
        "in one place",
    );
    assert_refused(
        Format::Npy.reserve::<i32>(&like, &options, slot),
        ErrorKind::TypeMismatch,
        "f32, not i32",
    );
    assert_refused(
        Format::Npy.reserve::<f32>(&like, &options, &mut slot[1..]),
        ErrorKind::NotViewable,
        "aligned",
    );
    assert_refused(
        Format::Npy.reserve::<f32>(&like, &options, &mut slot[..9]),
        ErrorKind::InvalidArgument,
        "9 bytes",
    );
}

#[test]
fn a_builder_with_the_capacity_keeps_its_memory_and_its_alignment() {
    let tensors = [counting(DType::F64, &[1001]).with_name("x"), sample(DType::String)];
    let capacity = flatbuffers_25::capacity(&tensors, 3).unwrap();
    let mut builder = FlatBufferBuilder::with_capacity(capacity);
    let tables = tensors
        .each_ref()
        .map(|one| flatbuffers_25::add::<Table<'_>, _>(&mut builder, one).unwrap());
    builder.finish_minimal(tables[0]);
    let (memory, start) = builder.collapse();
    assert_eq!((memory.len(), start % 64), (capacity, 0));
}
