//! The four ways out of a frame.

use std::io::{self, IoSlice, Write};

use tensorwire::bridge::{arrow_tensor, compact, flatbuffer};
use tensorwire::bytes::Buf;
use tensorwire::ndarray::Array2;
use tensorwire::*;

use crate::support::*;

#[test]
fn a_buf_gives_the_same_bytes_however_it_is_consumed() {
    let frame = || {
        arrow_tensor::encode_all(&[sample(DType::U8), sample(DType::String)], &EncodeOptions::new())
            .unwrap()
    };
    let expected = frame().to_vec().unwrap();
    for step in [1, 7, 200, 10_000] {
        let (mut buf, mut taken) = (frame().into_buf().unwrap(), Vec::new());
        while buf.has_remaining() {
            let mut slices = [IoSlice::new(&[]); 16];
            let count = buf.chunks_vectored(&mut slices);
            assert!(
                slices[..count].iter().flat_map(|slice| slice.iter()).eq(&expected[taken.len()..])
            );
            taken.extend(buf.copy_to_bytes(step.min(buf.remaining())));
        }
        assert_eq!(taken, expected);
    }
}

#[test]
fn a_buffer_must_have_room_and_keeps_what_lies_past_the_frame() {
    let frame = compact::encode(&counting(DType::U8, &[1])).unwrap();
    assert_refused(frame.copy_to_slice(&mut [0; 3]), ErrorKind::InvalidArgument, "3 bytes of 4");
    let mut buffer = [9; 10];
    assert_eq!(frame.copy_to_slice(&mut buffer).unwrap(), 4);
    assert_eq!(buffer, [7, 1, 1, 0, 9, 9, 9, 9, 9, 9]);
}

#[test]
fn a_writer_may_be_interrupted_slow_or_full() {
    struct Trickle(Vec<u8>, bool);
    impl Write for Trickle {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.1 = !self.1;
            if self.1 { Err(io::ErrorKind::Interrupted.into()) } else { self.0.write(&bytes[..1]) }
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let frame = arrow_tensor::encode(&sample(DType::String)).unwrap();
    let mut trickle = Trickle(Vec::new(), false);
    frame.write_to(&mut trickle).unwrap();
    assert_eq!(trickle.0, frame.to_vec().unwrap());
    let error = frame.write_to(&mut [0; 10][..]).unwrap_err();
    assert_eq!(error.io_error().unwrap().kind(), io::ErrorKind::WriteZero);
}

#[test]
fn a_gather_larger_than_the_write_buffer_is_the_same_on_any_number_of_threads() {
    let array = Array2::from_shape_fn((2101, 2203), |(row, column)| (row * 2203 + column) as u32);
    let tensors = [Tensor::try_from(array.t()).unwrap()];
    for parallel in [false, true] {
        let mut written = Vec::new();
        compact::encode_all(&tensors, &EncodeOptions::new().parallel(parallel))
            .unwrap()
            .write_to(&mut written)
            .unwrap();
        assert!(
            compact::decode(written).unwrap().to_array::<u32>().unwrap() == array.t().into_dyn()
        );
    }
}

#[test]
fn a_header_and_its_body_travel_apart() {
    for dtype in DType::ALL {
        let tensor = sample(*dtype).with_name("x").with_dim_names(["a", "b"]).unwrap();
        let (header, body) = flatbuffer::encode_parts(&tensor, &EncodeOptions::new()).unwrap();
        let (header, body) = (misaligned(&header, 1), body.to_vec().unwrap());
        let decode = |body| flatbuffer::decode_parts(&header, body, &DecodeOptions::new());
        assert_same_with_labels(&[decode(&body[..]).unwrap()], &[tensor]);
        assert_refused(decode(&body[1..]), ErrorKind::Truncated, "truncated");
    }
}
