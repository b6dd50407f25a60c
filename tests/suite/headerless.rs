//! The vecs formats and raw bytes.

use proptest::prelude::*;
use tensorwire::options::Endian;
use tensorwire::*;

use crate::support::*;

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_matrix_and_any_run_of_it_comes_back(
        rows in 1..5usize,
        columns in prop_oneof![0..9usize, 70_000..70_010usize],
        cut in any::<prop::sample::Index>(),
    ) {
        let matrix = counting(DType::I32, &[columns, rows]).transpose(&[1, 0]).unwrap();
        let bytes = encode(Format::Ivecs, std::slice::from_ref(&matrix));
        prop_assert_eq!(bytes.len(), rows * (columns + 1) * 4);
        let lazy = OpenOptions::new().format(Format::Ivecs).open_bytes(&bytes)?.next().unwrap()?;
        prop_assert_eq!(&lazy.load()?, &matrix);
        let run = ops::Slice::new().range(cut.index(matrix.len() + 1) as isize..);
        prop_assert_eq!(lazy.reshape(&[-1])?.slice(&run)?.load()?, matrix.reshape(&[-1])?.slice(&run)?);
    }

    #[test]
    fn any_tensor_comes_back_from_raw_by_its_warning(dtype in dtypes(), how in arrangements()) {
        prop_assume!(holds(Format::Raw, dtype));
        let tensor = how.tensor(dtype).0;
        let frame = Format::Raw.encode(&tensor)?;
        let [dtype, shape] = frame.warnings()[0].subjects() else { panic!() };
        let mut settings = options::Settings::new(|_, _| None);
        settings.set("input-dtype", dtype)?;
        settings.set("input-shape", shape)?;
        prop_assert_eq!(Format::Raw.decode_all(frame.to_vec()?, &settings.decode_options()).single()?, tensor);
    }
}

#[test]
fn rows_must_agree_and_a_matrix_must_fit() {
    let decode = |bytes: &[u8]| Format::Bvecs.decode(bytes.to_vec());
    assert_eq!(decode(&[1, 0, 0, 0, 0, 1, 0, 0, 0, 1]).unwrap(), counting(DType::U8, &[2, 1]));
    assert_refused(
        decode(&[1, 0, 0, 0, 0, 2, 0, 0, 0, 1]),
        ErrorKind::Malformed,
        "row 1 has the length 2",
    );
    assert_refused(decode(&[0, 0, 0, 0, 4, 0, 0, 0, 1, 2, 3, 4]), ErrorKind::Malformed, "row 1");
    assert_refused(decode(&[2, 0, 0, 0, 1]), ErrorKind::Truncated, "no whole rows");
    assert_refused(decode(&[255; 8]), ErrorKind::Malformed, "length -1");
    for (dtype, shape) in [(DType::F32, &[2][..]), (DType::F32, &[0, 2]), (DType::F64, &[2, 2])] {
        assert_eq!(
            Format::Fvecs.encode(&counting(dtype, shape)).unwrap_err().kind(),
            ErrorKind::WouldLoseData
        );
    }
}

#[test]
fn raw_bytes_are_what_they_are_said_to_be() {
    let read = |options: DecodeOptions| Format::Raw.decode_all(&[9, 0, 0, 0, 1], &options).single();
    let options = DecodeOptions::new().input_dtype(DType::U16).input_endian(Endian::Big);
    assert_eq!(read(options.clone().input_offset(1)).unwrap(), counting(DType::U16, &[2]));
    assert_refused(read(options.clone()), ErrorKind::InvalidArgument, "5 bytes");
    assert_refused(
        read(options.clone().input_offset(1).input_shape(&[3])),
        ErrorKind::InvalidArgument,
        "[3]",
    );
    assert_eq!(read(options.input_offset(6)).unwrap_err().kind(), ErrorKind::Truncated);
    assert_eq!(read(DecodeOptions::new()).unwrap_err().remedy(), Some(Remedy::StateInputDType));
}
