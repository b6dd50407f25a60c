//! Tables that carry their elements: in a caller's own builder, and in bundles.

use ::flatbuffers::{FlatBufferBuilder, Table, WIPOffset, root_unchecked};
use tensorwire::bridge::{flatbuffer, flatbuffer_bundle, flatbuffers_25};
use tensorwire::*;

use crate::support::*;

fn finished(tensor: &Tensor<'_>) -> Vec<u8> {
    let mut builder = FlatBufferBuilder::new();
    builder.create_string("something of the caller's");
    let table: WIPOffset<Table<'_>> = flatbuffers_25::add(&mut builder, tensor).unwrap();
    builder.finish_minimal(table);
    builder.finished_data().into()
}

#[allow(unsafe_code)]
fn root(bytes: &[u8]) -> Table<'_> {
    // SAFETY: a builder has finished the bytes with a table, and nothing is read of it here.
    unsafe { root_unchecked::<Table<'_>>(bytes) }
}

#[test]
fn every_dtype_is_embedded_aligned_and_read_in_place() {
    for dtype in DType::ALL {
        let tensor = sample(*dtype)
            .broadcast(&[2, 3])
            .unwrap()
            .with_name("x")
            .with_dim_names(["a", "b"])
            .unwrap();
        let bytes = misaligned(&finished(&tensor), 0);
        let read = [
            flatbuffers_25::read(root(&bytes), &DecodeOptions::new()),
            flatbuffers_25::read_shared(&bytes, root(&bytes), &DecodeOptions::new()),
        ];
        for read in read.map(Result::unwrap) {
            let address = with_element!(*dtype,
                T => Some(read.as_slice::<T>().unwrap().as_ptr().addr()),
                _ => None,
            );
            assert!(
                address
                    .map(|address| address - bytes.as_ptr().addr())
                    .is_none_or(|offset| offset < bytes.len() && offset % 64 == 0)
            );
            assert_same_with_labels(&[read], std::slice::from_ref(&tensor));
        }
    }
}

#[test]
fn bad_tables_are_refused() {
    let (options, bytes) = (DecodeOptions::new(), finished(&counting(DType::U8, &[77])));
    assert_refused(
        flatbuffer::decode_parts(&bytes, &[0; 77], &options),
        ErrorKind::Unsupported,
        "`cells`",
    );
    assert_refused(
        flatbuffers_25::read_shared(&bytes::Bytes::new(), root(&bytes), &options),
        ErrorKind::InvalidArgument,
        "doesn't lie",
    );
    let mut short = bytes.clone();
    let length = short.windows(6).position(|start| start == [77, 0, 0, 0, 0, 1]).unwrap();
    short[length] = 76;
    assert_refused(
        flatbuffers_25::read(root(&short), &options),
        ErrorKind::Malformed,
        "`cells` of 76 bytes",
    );
    let another = encode(Format::FlatbufferBundle, &[sample(DType::U8)]);
    assert_refused(
        flatbuffers_25::read(root(&another), &options),
        ErrorKind::Malformed,
        "no tensor",
    );
    let (header, _) = flatbuffer::encode_parts(&sample(DType::U8), &EncodeOptions::new()).unwrap();
    assert_refused(
        flatbuffers_25::read(root(&header), &options),
        ErrorKind::Malformed,
        "lies elsewhere",
    );

    let huge = Tensor::scalar(0u8).unwrap().broadcast(&[1 << 31]).unwrap();
    assert_refused(
        flatbuffers_25::add::<Table<'_>, _>(&mut FlatBufferBuilder::new(), &huge),
        ErrorKind::LimitExceeded,
        "2 GiB",
    );
    assert_refused(
        flatbuffer_bundle::encode(&huge),
        ErrorKind::LimitExceeded,
        "the format flatbuffer",
    );
}

#[test]
fn a_size_prefixed_bundle_is_read_and_shared_elements_count_as_expansion() {
    let (mut builder, tensor) = (FlatBufferBuilder::new(), counting(DType::U16, &[5000]));
    let table: WIPOffset<Table<'_>> = flatbuffers_25::add(&mut builder, &tensor).unwrap();
    let tensors = builder.create_vector(&[table; 100]);
    let start = builder.start_table();
    builder.push_slot_always(4, tensors);
    let bundle = builder.end_table(start);
    builder.finish_size_prefixed(bundle, Some("TWBN"));
    assert_eq!(
        decode(Format::FlatbufferBundle, builder.finished_data()).unwrap(),
        vec![tensor; 100]
    );
    for limit in [1000, 900_000] {
        let options = DecodeOptions::new().limits(Limits::new().expansion_bytes(limit));
        let error = flatbuffer_bundle::decode_all(builder.finished_data(), &options)
            .find_map(Result::err)
            .unwrap();
        assert_eq!(error.remedy(), Some(Remedy::RaiseExpansionBytes));
    }
}

#[allow(warnings, clippy::all, unsafe_code, clippy::restriction, clippy::missing_errors_doc)]
mod generated {
    include!("../../examples/request/request_generated.rs");
}

#[test]
fn a_glob_import_of_generated_code_works_beside_the_crate_and_another_table_is_refused() {
    use generated::*;

    let (mut builder, tensor) = (FlatBufferBuilder::new(), sample(DType::U8));
    let added = ::tensorwire::bridge::flatbuffers_25::add(&mut builder, &tensor);
    let _: WIPOffset<tensorwire::Tensor<'_>> = added.unwrap();
    let wrong = flatbuffers_25::add::<app::Request<'_>, _>(&mut builder, &tensor);
    assert_refused(wrong, ErrorKind::InvalidArgument, "app::Request, and not a tensorwire.Tensor");
}

#[test]
fn a_body_outside_its_table_may_be_longer_than_the_elements() {
    let long = counting(DType::U8, &[77]);
    let (mut header, body) = flatbuffer::encode_parts(&long, &EncodeOptions::new()).unwrap();
    let sizes = Vec::from_iter(
        (0..header.len()).filter(|at| header[*at..].starts_with(&77u64.to_le_bytes())),
    );
    // The axis was built first, and so lies after the length of the data.
    header[sizes[1]] = 7;
    let short = flatbuffer::decode_parts(&header, body.to_vec().unwrap(), &DecodeOptions::new());
    assert_eq!(short.unwrap(), long.slice(&":7".parse().unwrap()).unwrap());
}
