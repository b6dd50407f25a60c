//! A flipped bit in a format that has a checksum is an error, however the tensor is read.

use tensorwire::*;

use crate::support::*;

#[test]
fn a_flipped_bit_fails_a_whole_read_and_a_slice() {
    let tensor = Tensor::from_vec(
        &[512, 256],
        (0..1u32 << 17).map(|n| n.wrapping_mul(n).wrapping_mul(2_654_435_761)).collect(),
    )
    .unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    for (format, compression) in [
        (Format::Npz, Compression::None),
        (Format::Npz, Compression::Deflate),
        (Format::Parquet, Compression::None),
        (Format::Parquet, Compression::Snappy),
        (Format::ArrowFile, Compression::Lz4),
        (Format::ArrowStream, Compression::Zstd),
    ] {
        // Arrow stores a buffer as it is, and so without a checksum, unless it shrinks.
        let tensor = if format == Format::Npz || format == Format::Parquet {
            tensor.clone()
        } else {
            tensor.cast(DType::U64).unwrap()
        };
        let options = EncodeOptions::new().compression(compression);
        let mut bytes = format.encode_all(&[tensor], &options).unwrap().to_vec().unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 4;
        std::fs::write(&path, &bytes).unwrap();
        assert_eq!(format.decode(&bytes).unwrap_err().kind(), ErrorKind::Malformed);
        let lazy = || OpenOptions::new().format(format).open(&path).unwrap().next().unwrap();
        for slice in [":", "250:262", "::-1", ":,0", "100:400:2"] {
            let read = lazy().and_then(|lazy| lazy.slice(&slice.parse()?)?.stats());
            assert_eq!(
                read.map_err(|error| error.kind()).err(),
                Some(ErrorKind::Malformed),
                "{format} {compression} {slice}"
            );
        }
    }
}

#[test]
fn a_slice_of_an_npz_member_reads_on_to_its_checksum() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.npz");
    for compression in [Compression::None, Compression::Deflate] {
        let options = EncodeOptions::new().compression(compression);
        let mut bytes = Format::Npz
            .encode_all(&[counting(DType::I32, &[1 << 18])], &options)
            .unwrap()
            .to_vec()
            .unwrap();
        let entry = bytes.windows(4).rposition(|signature| signature == b"PK\x01\x02").unwrap();
        bytes[entry + 16] ^= 1;
        std::fs::write(&path, bytes).unwrap();
        let lazy = open(&path).unwrap().next().unwrap().unwrap();
        assert_refused(
            lazy.slice(&":2".parse().unwrap()).unwrap().load(),
            ErrorKind::Malformed,
            "checksum",
        );
    }
}
