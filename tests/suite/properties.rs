//! Any tensor through any two formats, and any damage to any encoding.

use proptest::prelude::*;
use tensorwire::*;

use crate::support::*;

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn a_borrowed_tensor_becomes_its_own_in_every_format(
        dtype in dtypes(),
        how in arrangements(),
    ) {
        let (tensor, expected) = how.tensor(dtype);
        for format in writable() {
            let Ok(frame) = format.encode(&tensor) else { continue };
            let bytes = frame.to_vec().unwrap();
            let owned = format.decode(&bytes[..]).unwrap().into_owned();
            drop(bytes);
            prop_assert_eq!(&elements(&owned), &expected, "{}", format);
        }
    }

    #[test]
    fn any_tensor_survives_every_pair_of_formats(
        dtype in dtypes(),
        how in arrangements(),
        offset in 0..16usize,
    ) {
        let (tensor, expected) = how.tensor(dtype);
        prop_assert_eq!(&elements(&tensor), &expected);
        let formats = writable().filter(|format| {
            holds(**format, dtype)
                && !(matches!(format, Format::Safetensors | Format::Pytorch)
                    && (dtype, tensor.shape().last().unwrap_or(&1) % 2) == (DType::F4E2M1, 1))
        });
        for first in formats.clone() {
            let frame = first.encode(&tensor).unwrap();
            let mut written = Vec::new();
            frame.write_to(&mut written).unwrap();
            prop_assert_eq!(&written, &frame.to_vec().unwrap());
            let between = first.decode(misaligned(&written, offset)).unwrap();
            for second in formats.clone() {
                let last = second
                    .decode(misaligned(
                        &encode(*second, std::slice::from_ref(&between)),
                        15 - offset,
                    ))
                    .unwrap();
                prop_assert_eq!(&last, &tensor, "{} and {}", first, second);
                prop_assert_eq!(&elements(&last), &expected);
            }
        }
    }

    #[test]
    fn any_array_comes_back_from_a_view_a_broadcast_and_any_address(
        how in arrangements(),
        offset in 0..8usize,
    ) {
        let array = how.array(|bits| bits as i64);
        let repeated = array.broadcast([&[3], array.shape()].concat()).unwrap();
        for view in [array.view(), repeated] {
            let tensor = Tensor::try_from(view.view()).unwrap();
            prop_assert_eq!(tensor.view::<i64>().unwrap(), view.view());
            let back = Format::ArrowTensor
                .decode(misaligned(&encode(Format::ArrowTensor, &[tensor]), offset))
                .unwrap();
            prop_assert_eq!(back.to_array::<i64>().unwrap(), view);
            prop_assert_eq!(back.view::<i64>().is_ok(), offset == 0 || back.is_empty());
        }
    }

}

#[test]
fn mutated_input_is_refused_or_is_a_sound_tensor() {
    let edits = prop::collection::vec(
        (any::<prop::sample::Index>(), prop_oneof![any::<u8>(), Just(0xff), Just(0)]),
        1..4,
    );
    let options = DecodeOptions::new().limits(Limits::new().expansion_bytes(1 << 16));
    for format in writable() {
        let decoded = std::cell::Cell::new(0);
        let held = dtypes().prop_filter("held", |dtype| holds(*format, *dtype));
        let outcome = proptest::test_runner::TestRunner::new(seeded(300)).run(
            &(held, edits.clone()),
            |(dtype, edits)| {
                // Enough elements that some edits fall among them.
                let tensor = sample(dtype).broadcast(&[2, 20]).unwrap().with_name("x");
                let mut bytes = encode(*format, &[tensor]);
                for (at, byte) in &edits {
                    *at.get_mut(&mut bytes) =
                        if *format == Format::Json && byte % 2 == 0 { b'1' } else { *byte };
                }
                for tensor in format.decode_all(&bytes, &options).flatten() {
                    prop_assert_eq!(elements(&tensor).len(), tensor.len());
                    let again = encode(Format::Flatbuffer, std::slice::from_ref(&tensor));
                    prop_assert_eq!(Format::Flatbuffer.decode(again).unwrap(), tensor);
                    decoded.set(decoded.get() + 1);
                }
                Ok(())
            },
        );
        outcome.unwrap();
        assert!((15..300).contains(&decoded.get()), "{format} decoded {} of 300", decoded.get());
    }
}

#[test]
fn every_truncation_is_refused() {
    for (format, dtype) in
        writable().flat_map(|format| DType::ALL.iter().map(move |dtype| (*format, *dtype)))
    {
        if !holds(format, dtype) {
            assert_refused(format.encode(&sample(dtype)), ErrorKind::WouldLoseData, dtype.name());
            continue;
        }
        let in_one_row = sample(dtype).transpose(&[1, 0]).unwrap();
        let whole = encode(format, std::slice::from_ref(&in_one_row));
        for len in 0..whole.len() {
            match (format.decode(&whole[..len]), format) {
                (
                    Err(error),
                    Format::Onnx
                    | Format::ArrowFile
                    | Format::FlatbufferBundle
                    | Format::Parquet
                    | Format::Npz
                    | Format::Pytorch,
                ) => {
                    assert!(matches!(
                        error.kind(),
                        ErrorKind::Truncated | ErrorKind::Malformed | ErrorKind::LimitExceeded
                    ));
                }
                (Err(error), _) => assert_eq!(
                    error.kind(),
                    ErrorKind::Truncated,
                    "{format} {dtype} {len}: {error}"
                ),
                // Padding may be missing, and a stream may end after any message.
                (Ok(tensor), Format::Flatbuffer | Format::Json) => {
                    assert_eq!(tensor, in_one_row)
                }
                (Ok(tensor), Format::ArrowStream) => {
                    assert!(tensor == in_one_row || tensor.shape() == [0, 2])
                }
                (Ok(tensor), _) => panic!("{len} bytes of {format} gave {tensor:?}"),
            }
        }
    }
}

#[test]
fn extreme_shapes_survive_every_format() {
    let ones = [1; 255];
    for shape in
        [&[][..], &[0], &[3, 0, 2], &[0, 1 << 32], &[1 << 40, 0], &[252], &[253], &[65536], &ones]
    {
        let tensor = counting(DType::I32, shape);
        for format in writable().filter(|format| match format {
            // Parquet stores something for every row.
            Format::Parquet => shape != [1 << 40, 0],
            Format::Executorch => shape.iter().all(|len| *len < 1 << 31),
            _ => true,
        }) {
            assert_eq!(
                format.decode(encode(*format, std::slice::from_ref(&tensor))).unwrap(),
                tensor,
                "{format}"
            );
        }
    }
}
