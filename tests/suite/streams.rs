//! Input in pieces, and limits.

use std::io::{self, Read};

use proptest::prelude::*;
use tensorwire::stream::{Decoder, Reader, Writer};
use tensorwire::*;

use crate::support::*;

/// Gives its bytes in pieces of these lengths, over and over; 0 is an interruption.
struct Pieces<'b>(&'b [u8], std::iter::Cycle<std::slice::Iter<'b, usize>>);

impl Read for Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match *self.1.next().unwrap() {
            0 => Err(io::ErrorKind::Interrupted.into()),
            len => self.0.by_ref().take(len as u64).read(buffer),
        }
    }
}

fn read(format: Format, reader: impl Read) -> Result<Vec<Tensor<'static>>> {
    Reader::new(reader, format, &DecodeOptions::new())?.collect()
}

fn push(format: Format, bytes: &[u8], piece_len: usize) -> Result<Vec<Tensor<'static>>> {
    let (mut decoder, mut tensors) = (Decoder::new(format, &DecodeOptions::new())?, Vec::new());
    for mut piece in bytes.chunks(piece_len) {
        while let Some(tensor) = decoder.push(&mut piece)? {
            tensors.push(tensor);
        }
    }
    decoder.finish().map(|()| tensors)
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn any_chunking_of_any_stream_decodes_the_same(
        contents in prop::collection::vec((dtypes(), arrangements()), 0..4),
        mut lens in prop::collection::vec(0..300usize, 0..5),
        len in 1..100usize,
    ) {
        lens.push(len);
        for format in STREAMABLE {
            let held = contents.iter().filter(|(dtype, _)| holds(format, *dtype));
            let tensors: Vec<_> = held.map(|(dtype, how)| how.tensor(*dtype).0).collect();
            let mut writer = Writer::new(Vec::new(), format, &EncodeOptions::new()).unwrap();
            tensors.iter().for_each(|tensor| writer.write(tensor).unwrap());
            let bytes = writer.into_inner();
            prop_assert_eq!(&bytes, &encode(format, &tensors));

            prop_assert_eq!(&decode(format, &bytes).unwrap(), &tensors);
            prop_assert_eq!(&read(format, Pieces(&bytes, lens.iter().cycle())).unwrap(), &tensors);
            prop_assert_eq!(&push(format, &bytes, len).unwrap(), &tensors);
            prop_assert_eq!(&push(format, &bytes, 1).unwrap(), &tensors);
        }
    }
}

#[test]
fn a_cut_or_damaged_stream_fails_as_the_whole_input_does() {
    for format in STREAMABLE {
        let whole = encode(format, &[sample(DType::U8), sample(DType::String)]);
        let shown = |result: Result<Vec<Tensor<'_>>>| {
            format!("{:?}", result.map_err(|error| (error.kind(), error.offset())))
        };
        for at in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[at] ^= 0xc0;
            for input in [&whole[..at], &damaged] {
                assert_eq!(
                    shown(push(format, input, 3)),
                    shown(decode(format, input)),
                    "{format} at {at}"
                );
            }
        }
    }
}

#[test]
fn a_buffered_payload_is_aligned_and_the_reader_stops_at_its_end() {
    let bytes =
        encode(Format::Compact, &[counting(DType::F64, &[300_000]), counting(DType::U8, &[])]);
    let mut reader = Reader::new(bytes.as_slice(), Format::Compact, &DecodeOptions::new()).unwrap();
    assert_eq!(reader.next().unwrap().unwrap().view::<f64>().unwrap()[299_999], 299_999.0);
    assert_eq!(reader.into_inner(), [7, 0, 0]);
}

#[test]
fn a_failed_decoder_stays_failed() {
    let mut decoder = Decoder::new(Format::Compact, &DecodeOptions::new()).unwrap();
    assert_refused(decoder.push(&mut &[0, 0][..]), ErrorKind::Malformed, "unknown type tag 0");
    assert_refused(decoder.push(&mut &[7, 0, 1][..]), ErrorKind::Malformed, "after an error");
    assert_refused(
        Decoder::new(Format::Npy, &DecodeOptions::new()),
        ErrorKind::InvalidArgument,
        "npy",
    );
}

#[test]
fn a_writer_goes_on_after_a_refusal() {
    let mut writer = Writer::new(Vec::new(), Format::Compact, &EncodeOptions::new()).unwrap();
    writer.write(&sample(DType::U8).with_name("x")).unwrap();
    assert_refused(
        writer.write(&sample(DType::F16)),
        ErrorKind::WouldLoseData,
        "tensor 1: compact has no dtype f16",
    );
    writer.write(&sample(DType::I8)).unwrap();
    assert_eq!(writer.warnings().kinds(), [WarningKind::NameLeftOut]);
    assert_eq!(
        decode(Format::Compact, writer.into_inner()).unwrap(),
        [sample(DType::U8), sample(DType::I8)]
    );
}

#[test]
fn each_limit_holds_in_every_format_and_names_its_remedy() {
    let tensor = counting(DType::U16, &[10, 10, 10]);
    for format in writable() {
        let bytes = encode(*format, std::slice::from_ref(&tensor));
        let decode =
            |limits| format.decode_all(&bytes, &DecodeOptions::new().limits(limits)).single();
        assert_eq!(
            decode(Limits::new().tensor_bytes(2000).rank(3).expansion_bytes(2000)).unwrap(),
            tensor
        );
        for (limits, remedy) in [
            (Limits::new().tensor_bytes(1999), Remedy::RaiseTensorBytes),
            (Limits::new().header_bytes(4), Remedy::RaiseHeaderBytes),
            (Limits::new().rank(2), Remedy::RaiseRank),
            (Limits::new().tensors(0), Remedy::RaiseTensors),
            (Limits::new().input_bytes(bytes.len() as u64 - 1), Remedy::RaiseInputBytes),
        ] {
            let error = decode(limits).unwrap_err();
            assert_eq!(
                (error.kind(), error.remedy()),
                (ErrorKind::LimitExceeded, Some(remedy)),
                "{format}"
            );
        }
    }
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn the_codec_carries_tensors_through_a_narrow_pipe_and_sees_a_cut() {
    use futures_util::{SinkExt, StreamExt};
    use tensorwire::stream::Codec;
    use tensorwire::stream::tokio_util::codec::{FramedRead, FramedWrite};
    use tokio::io::AsyncWriteExt;

    for format in STREAMABLE {
        let codec = || Codec::new(format, &DecodeOptions::new(), &EncodeOptions::new()).unwrap();
        let tensors = [counting(DType::F32, &[100, 3]), sample(DType::String)];
        let (near, far) = tokio::io::duplex(7);
        let (mut sender, sent) = (FramedWrite::new(near, codec()), tensors.clone());
        tokio::spawn(async move {
            for tensor in sent {
                sender.send(tensor).await.unwrap();
            }
            sender.get_mut().write_all(&[1]).await.unwrap();
        });
        let mut receiver = FramedRead::new(far, codec());
        for tensor in tensors {
            assert_eq!(receiver.next().await.unwrap().unwrap(), tensor);
        }
        assert_refused(receiver.next().await.unwrap(), ErrorKind::Truncated, "tensor 2");
    }
}

#[test]
fn a_reader_goes_on_after_would_block_and_passes_over_what_is_not_selected() {
    struct Stalling<'b>(&'b [u8], bool);
    impl Read for Stalling<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.1 = !self.1;
            if self.1 {
                Err(io::ErrorKind::WouldBlock.into())
            } else {
                self.0.by_ref().take(50).read(buffer)
            }
        }
    }
    let tensors = [
        counting(DType::F32, &[1000]).with_name("large"),
        sample(DType::U8).with_name("b"),
        sample(DType::I8).with_name("a"),
    ];
    let bytes = encode(Format::ArrowTensor, &tensors);
    let options = DecodeOptions::new().select(["a", "1"]).limits(Limits::new().tensor_bytes(100));
    let results = Reader::new(Stalling(&bytes, false), Format::ArrowTensor, &options).unwrap();
    let (read, stalls): (Vec<_>, Vec<_>) = results.partition(Result::is_ok);
    assert_eq!(
        read.into_iter().flatten().collect::<Vec<_>>(),
        [tensors[2].clone(), tensors[1].clone()]
    );
    assert!(
        stalls
            .into_iter()
            .all(|stall| io::Error::from(stall.unwrap_err()).kind() == io::ErrorKind::WouldBlock)
    );
}

#[test]
fn a_reader_can_be_used_inside_catch_unwind() {
    let tensor = sample(DType::U8);
    let bytes = bridge::compact::encode(&tensor).unwrap().to_vec().unwrap();
    let reader = Reader::new(&bytes[..], Format::Compact, &DecodeOptions::new()).unwrap();
    assert_eq!(std::panic::catch_unwind(|| reader.warnings().len()).unwrap(), 0);
    assert_eq!(std::panic::catch_unwind(move || reader.flatten().count()).unwrap(), 1);
}

#[cfg(feature = "tokio")]
#[test]
fn the_codec_keeps_its_warnings() {
    use tensorwire::stream::tokio_util::codec::Encoder;
    let mut codec =
        stream::Codec::new(Format::Compact, &DecodeOptions::new(), &EncodeOptions::new()).unwrap();
    codec
        .encode(sample(DType::U8).with_metadata("unit", "m").unwrap(), &mut bytes::BytesMut::new())
        .unwrap();
    assert_eq!(codec.warnings()[0].to_string(), "metadata is left out: \"unit\"");
}
