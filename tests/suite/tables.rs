//! Record batches, fixed schemas, lists, labels and others' columns, in Arrow IPC and Parquet alike.

use std::sync::Arc;

use arrow_60::arrow_array::types::{Int8Type, Int32Type};
use arrow_60::arrow_array::*;
use parquet::file::metadata::{
    ColumnChunkMetaDataBuilder, ParquetMetaDataReader, ParquetMetaDataWriter, RowGroupMetaData,
};
use tensorwire::bridge::arrow_60;
use tensorwire::*;

use crate::counted::Counted;
use crate::support::*;

const TABLES: [Format; 3] = [Format::ArrowStream, Format::ArrowFile, Format::Parquet];

fn encode_with(format: Format, tensors: &[Tensor<'_>], options: &EncodeOptions) -> Vec<u8> {
    format.encode_all(tensors, options).unwrap().to_vec().unwrap()
}

fn batch_rows(format: Format, bytes: &[u8]) -> Vec<usize> {
    let mut file = OpenOptions::new().format(format).open_reader(bytes).unwrap();
    std::iter::from_fn(|| file.next_batch().unwrap())
        .map(|batch| batch[0].load().unwrap().shape()[0])
        .collect()
}

#[test]
fn every_dtype_survives_small_compressed_batches_of_either_column_type() {
    for (format, columns) in
        TABLES.into_iter().flat_map(|format| [(format, Columns::Tensor), (format, Columns::List)])
    {
        for (dtype, compression) in DType::ALL
            .iter()
            .zip([Compression::None, Compression::Lz4, Compression::Zstd].into_iter().cycle())
        {
            let tensor = sample(*dtype)
                .broadcast(&[9, 2, 3])
                .unwrap()
                .with_dim_names(["N", "", "W"])
                .unwrap()
                .with_name("x");
            let options =
                EncodeOptions::new().columns(columns).compression(compression).batch_bytes(20);
            let frames = tensor.unstack(0).unwrap();
            for tensors in [std::slice::from_ref(&tensor), &frames] {
                assert_same_with_labels(
                    &decode(format, encode_with(format, tensors, &options)).unwrap(),
                    tensors,
                );
            }
        }
    }
}

#[test]
fn long_rows_of_floats_survive_parquet_in_any_pages_and_row_groups() {
    // Rows around the length of a level's first byte, many to a page, and longer than a page.
    for shape in [[3, 63], [3, 64], [3, 65], [700, 384], [2, 300_000], [0, 64]] {
        let ids = counting(DType::I64, &shape[..1]).with_name("id");
        let tensors = [DType::F16, DType::F32, DType::F64].map(|dtype| {
            counting(DType::F64, &shape)
                .cast_with(dtype, CastMode::Saturate)
                .unwrap()
                .with_name(dtype.name())
        });
        let tensors = [&tensors[..1], &[ids], &tensors[1..]].concat();
        for (columns, compression, bytes) in [
            (Columns::Tensor, Compression::Snappy, 32 << 20),
            (Columns::List, Compression::None, 32 << 20),
            (Columns::List, Compression::Snappy, 1 << 20),
        ] {
            let options =
                EncodeOptions::new().columns(columns).compression(compression).batch_bytes(bytes);
            let file = encode_with(Format::Parquet, &tensors, &options);
            assert_same_with_labels(&decode(Format::Parquet, &file).unwrap(), &tensors);
            assert!(file == encode_with(Format::Parquet, &tensors, &options.parallel(true)));
        }
    }
}

#[test]
fn batches_have_at_most_their_bytes_and_are_read_one_by_one() {
    for format in TABLES {
        let tensors = [
            counting(DType::F32, &[10, 4]).with_name("a"),
            counting(DType::I32, &[10]).with_name("b"),
        ];
        assert_eq!(
            batch_rows(
                format,
                &encode_with(format, &tensors, &EncodeOptions::new().batch_bytes(80))
            ),
            [4, 4, 2]
        );
        assert_eq!(
            batch_rows(
                format,
                &encode_with(format, &tensors, &EncodeOptions::new().batch_bytes(1))
            ),
            [1; 10]
        );
    }
    assert_refused(
        Format::ArrowFile.encode_all(&[], &EncodeOptions::new().compression(Compression::Snappy)),
        ErrorKind::InvalidArgument,
        "it has none, lz4, zstd",
    );
}

#[test]
fn a_wide_table_keeps_its_elements_whether_a_column_is_spooled_or_read_in_order() {
    let column = |number: usize| {
        let elements = ndarray::Array2::from_shape_fn((12, 12), |(row, at)| number + 12 * row + at);
        let tensor = match number % 3 {
            0 => Tensor::try_from(elements.mapv(|element| element as f32)),
            1 => Tensor::try_from(elements.mapv(|element| element % 5 == 0)),
            _ => Tensor::from_strings(&elements.mapv(|element| element.to_string()))
                .map(Tensor::into_owned),
        };
        tensor.unwrap().with_name(format!("c{number}"))
    };
    let columns: Vec<_> = (0..30).map(column).collect();
    for (from, order) in TABLES.into_iter().flat_map(|from| [(from, [0, 1]), (from, [1, 0])]) {
        let input = encode_with(from, &columns, &EncodeOptions::new().batch_bytes(9000));
        let expected: Vec<_> = columns.iter().map(|all| all.transpose(&order).unwrap()).collect();
        for to in TABLES {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("wide");
            let options = SaveOptions::new().encode(EncodeOptions::new().batch_bytes(7000));
            let mut writer = options.format(to).create(&path).unwrap();
            for tensor in OpenOptions::new().open_bytes(input.clone()).unwrap() {
                writer.write_lazy(tensor.unwrap().transpose(&order).unwrap()).unwrap();
            }
            writer.finish().unwrap();
            let output = std::fs::read(path).unwrap();
            assert!(batch_rows(to, &output).len() > 2);
            assert_same_with_labels(&decode(to, &output).unwrap(), &expected);
        }
    }
}

#[test]
fn a_fixed_schema_takes_only_what_fits_it() {
    for format in TABLES {
        let (mut bytes, options) = (Vec::new(), EncodeOptions::new().label_columns(true));
        let columns = [Column::tensors("frame", DType::U8, &[None, Some(2)])];
        let mut writer = TensorWriter::new(&mut bytes, format, &options)
            .unwrap()
            .with_columns(&columns)
            .unwrap();
        let frames = [
            counting(DType::U8, &[1, 2]).with_name("a"),
            counting(DType::U8, &[3, 2]).with_metadata("k", "v").unwrap(),
        ];
        writer.write(&frames[0]).unwrap();
        assert_refused(
            writer.write(&counting(DType::U8, &[1, 3])),
            ErrorKind::InvalidArgument,
            "shape of the column",
        );
        writer.write(&frames[1]).unwrap();
        writer.finish().unwrap();
        assert_same_with_labels(&decode(format, bytes).unwrap(), &frames);
    }
}

#[test]
fn labels_follow_their_rows_and_a_renamed_column_keeps_its_new_name() {
    let animals = ["cat", "dog", "eel"].map(|name| {
        counting(DType::U8, &[2]).with_name(name).with_metadata("sound", name).unwrap()
    });
    let options = EncodeOptions::new().rows(Rows::Tensors);
    assert_eq!(arrow_60::to_record_batch(&animals, &options).unwrap().num_columns(), 1);
    let filtered =
        arrow_60::to_record_batch(&animals, &options.label_columns(true)).unwrap().slice(1, 2);
    let read = |options| {
        arrow_60::from_record_batches(&filtered.schema(), std::slice::from_ref(&filtered), &options)
            .collect::<Result<Vec<_>>>()
            .unwrap()
    };
    assert_same_with_labels(&read(DecodeOptions::new()), &animals[1..]);
    assert_same_with_labels(
        &read(DecodeOptions::new().select(["eel", "0"])),
        &[animals[2].clone(), animals[1].clone()],
    );

    let (field, array) = arrow_60::to_column(&counting(DType::U8, &[2, 3])).unwrap();
    assert_eq!(
        arrow_60::from_column(&field.with_name("new"), &array).single().unwrap().name(),
        Some("new")
    );
}

#[test]
fn stale_keys_and_a_missing_end_marker_give_warnings() {
    let (field, _) = arrow_60::to_column(&sample(DType::BF16).index(1, 0).unwrap()).unwrap();
    let recast = Float32Array::from(vec![1.0]);
    let mut tensors =
        arrow_60::from_column(&field.with_data_type(recast.data_type().clone()), &recast);
    assert_eq!(tensors.next().unwrap().unwrap().dtype(), DType::F32);
    assert_eq!(tensors.warnings()[0].subjects(), ["tensorwire:dtype"]);

    let stream = encode(Format::ArrowStream, &[sample(DType::U8)]);
    let mut tensors =
        Format::ArrowStream.decode_all(&stream[..stream.len() - 8], &DecodeOptions::new());
    assert!(
        tensors.next().unwrap().is_ok()
            && tensors.warnings().kinds() == [WarningKind::EndMarkerMissing]
    );
}

#[test]
fn dictionaries_list_views_fixed_binary_and_ragged_lists_are_read() {
    let read = |array: ArrayRef, options: DecodeOptions| {
        let batch = RecordBatch::try_from_iter([("x", array)]).unwrap();
        let mut writer =
            arrow_ipc::writer::StreamWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
        writer.write(&batch).unwrap();
        Format::ArrowStream
            .decode_all(writer.into_inner().unwrap(), &options)
            .collect::<Result<Vec<_>>>()
    };
    let plain = |array: ArrayRef| read(array, DecodeOptions::new()).unwrap().remove(0);
    let words: DictionaryArray<Int8Type> = ["a", "b", "a"].into_iter().collect();
    assert_eq!(plain(Arc::new(words)), Tensor::from_strings(&["a", "b", "a"]).unwrap());
    let numbers = DictionaryArray::new(
        Int8Array::from(vec![1, 1, 0]),
        Arc::new(Int32Array::from(vec![7, 8])),
    );
    assert_eq!(plain(Arc::new(numbers)).to_vec::<i32>().unwrap(), [8, 8, 7]);
    let pairs = FixedSizeBinaryArray::try_from_iter([b"ab", b"cd"].into_iter()).unwrap();
    assert_eq!(plain(Arc::new(pairs)), Tensor::from_binary(&[b"ab", b"cd"]).unwrap());
    let item = Arc::new(arrow_60::arrow_schema::Field::new(
        "item",
        arrow_60::arrow_schema::DataType::Int32,
        true,
    ));
    let views = ListViewArray::new(
        item,
        vec![1, 0].into(),
        vec![2, 2].into(),
        Arc::new(Int32Array::from(vec![1, 2, 3])),
        None,
    );
    assert_eq!(plain(Arc::new(views)).to_vec::<i32>().unwrap(), [2, 3, 1, 2]);

    let ragged = || {
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([
            Some(vec![]),
            Some(vec![Some(0)]),
        ]))
    };
    assert_eq!(
        read(ragged(), DecodeOptions::new()).unwrap_err().remedy(),
        Some(Remedy::AllowRagged)
    );
    assert_eq!(
        read(ragged(), DecodeOptions::new().ragged(true)).unwrap(),
        [counting(DType::I32, &[0]), counting(DType::I32, &[1])]
    );
    assert_eq!(
        read(ragged(), DecodeOptions::new().skip_unsupported(true)).unwrap(),
        Vec::<Tensor<'_>>::new()
    );
}

#[test]
fn a_slice_of_parquet_reads_only_its_row_groups() {
    let tensor = counting(DType::F32, &[100, 100]);
    let mut bytes = encode_with(
        Format::Parquet,
        std::slice::from_ref(&tensor),
        &EncodeOptions::new().batch_bytes(4000),
    );
    bytes[4..100].fill(0xff);
    let lazy = OpenOptions::new().open_bytes(&bytes).unwrap().next().unwrap().unwrap();
    let tail = Slice::new().range(10..);
    assert_eq!(lazy.slice(&tail).unwrap().load().unwrap(), tensor.slice(&tail).unwrap());
    assert_refused(lazy.load(), ErrorKind::Malformed, "row group 0");
}

#[test]
fn compressed_parquet_is_refused_before_it_is_inflated() {
    let zeros = [Tensor::zeros(DType::F64, &[1000, 100]).unwrap()];
    for compression in
        [Compression::Snappy, Compression::Deflate, Compression::Zstd, Compression::Lz4]
    {
        let bytes =
            encode_with(Format::Parquet, &zeros, &EncodeOptions::new().compression(compression));
        assert_eq!(decode(Format::Parquet, &bytes).unwrap(), zeros);
        let limited = OpenOptions::new()
            .decode(DecodeOptions::new().limits(Limits::new().expansion_bytes(100_000)));
        assert_eq!(
            limited.open_bytes(&bytes).unwrap().next().unwrap().unwrap_err().remedy(),
            Some(Remedy::RaiseExpansionBytes)
        );
    }
}

/// This many batches of four rows, with a list column and a plain one.
fn in_batches(format: Format, dtype: DType, batches: usize) -> Vec<u8> {
    let rows = 4 * batches;
    let columns =
        [counting(dtype, &[rows, 3]).with_name("a"), counting(dtype, &[rows]).with_name("b")];
    encode_with(format, &columns, &EncodeOptions::new().batch_bytes(64))
}

/// All of a file before its footer, and the rest.
fn split_at_footer(format: Format, file: &[u8]) -> (&[u8], &[u8]) {
    let end = file.len() - if format == Format::Parquet { 8 } else { 10 };
    file.split_at(end - u32::from_le_bytes(file[end..][..4].try_into().unwrap()) as usize)
}

#[test]
fn files_that_are_joined_end_to_end_are_refused() {
    for format in TABLES {
        for (first, second) in [(2, 2), (1, 3), (3, 1), (0, 1), (1, 0)] {
            let files = [first, second].map(|batches| in_batches(format, DType::I32, batches));
            assert_refused(decode(format, files.concat()), ErrorKind::Malformed, "folder instead");
        }
    }
    let stream = in_batches(Format::ArrowStream, DType::I32, 1);
    let without_end = [&stream[..stream.len() - 8], &stream].concat();
    assert_refused(
        decode(Format::ArrowStream, without_end),
        ErrorKind::Malformed,
        "another stream",
    );
    let after_text = [b"text", &in_batches(Format::Parquet, DType::I32, 1)[..]].concat();
    assert!(decode(Format::Parquet, after_text).is_err());
}

#[test]
fn a_footer_must_list_every_batch() {
    for format in [Format::ArrowFile, Format::Parquet] {
        let whole = in_batches(format, DType::F32, 3);
        for listed in [1, 2] {
            let shorter = in_batches(format, DType::F32, listed);
            let file = [split_at_footer(format, &whole).0, split_at_footer(format, &shorter).1];
            assert_refused(decode(format, file.concat()), ErrorKind::Malformed, "doesn't list");
        }
    }
}

#[test]
fn an_arrow_file_agrees_with_its_footer() {
    let format = Format::ArrowFile;
    let (file, of_floats) = (in_batches(format, DType::I32, 3), in_batches(format, DType::F32, 3));
    let (body, footer) = split_at_footer(format, &file);
    let mixed = [body, split_at_footer(format, &of_floats).1].concat();
    assert_refused(decode(format, mixed), ErrorKind::Malformed, "another schema");

    // A vector of blocks follows its length.
    const BLOCK: usize = 24;
    let blocks = arrow_ipc::root_as_footer(footer).unwrap().recordBatches().unwrap().bytes();
    let start = blocks.as_ptr().addr() - file.as_ptr().addr();
    for (listed, words) in
        [(&[1, 2][..], "doesn't list"), (&[0, 2], "doesn't list"), (&[0, 1, 1], "twice")]
    {
        let mut file = file.clone();
        file[start - 4] = listed.len() as u8;
        for (place, block) in listed.iter().enumerate() {
            file[start + place * BLOCK..][..BLOCK]
                .copy_from_slice(&blocks[block * BLOCK..][..BLOCK]);
        }
        assert_refused(decode(format, file), ErrorKind::Malformed, words);
    }
}

/// The first message of a stream, which has no body, and the rest.
fn split_at_schema(stream: &[u8]) -> (&[u8], &[u8]) {
    stream.split_at(8 + u32::from_le_bytes(stream[4..8].try_into().unwrap()) as usize)
}

#[test]
fn a_batch_has_no_more_columns_than_its_schema() {
    let format = Format::ArrowStream;
    let narrow = encode(format, &[counting(DType::I32, &[4, 3]).with_name("a")]);
    let wide = in_batches(format, DType::I32, 1);
    let mixed = [split_at_schema(&narrow).0, split_at_schema(&wide).1].concat();
    assert_refused(decode(format, mixed), ErrorKind::Malformed, "more arrays");
}

/// The same file, with other row groups in its footer.
fn with_groups(file: &[u8], change: impl Fn(&mut Vec<RowGroupMetaData>)) -> Vec<u8> {
    let footer =
        ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::copy_from_slice(file));
    let mut footer = footer.unwrap().into_builder();
    let mut groups = footer.take_row_groups();
    change(&mut groups);
    let mut changed = split_at_footer(Format::Parquet, file).0.to_vec();
    ParquetMetaDataWriter::new(&mut changed, &footer.set_row_groups(groups).build())
        .finish()
        .unwrap();
    changed
}

fn set_rows(group: &mut RowGroupMetaData, rows: i64) {
    *group = group.clone().into_builder().set_num_rows(rows).build().unwrap();
}

fn change_chunk(
    group: &mut RowGroupMetaData,
    column: usize,
    change: impl FnOnce(ColumnChunkMetaDataBuilder) -> ColumnChunkMetaDataBuilder,
) {
    let chunk = &mut group.columns_mut()[column];
    *chunk = change(chunk.clone().into_builder()).build().unwrap();
}

#[test]
fn a_parquet_file_agrees_with_its_footer() {
    let file = in_batches(Format::Parquet, DType::F32, 3);
    let refuses = |column: &str, change: fn(&mut Vec<RowGroupMetaData>), words: &str| {
        let options = DecodeOptions::new().select([column]);
        let tensor = Format::Parquet.decode_all(with_groups(&file, change), &options).single();
        assert_refused(tensor, ErrorKind::Malformed, words);
    };
    assert_eq!(
        decode(Format::Parquet, with_groups(&file, |_| {})).unwrap(),
        decode(Format::Parquet, &file).unwrap()
    );
    refuses("a", |groups| drop(groups.remove(0)), "doesn't list");
    refuses("a", |groups| drop(groups.remove(1)), "doesn't list");
    refuses("a", |groups| groups.push(groups[0].clone()), "twice");
    refuses("a", |groups| groups[1].columns_mut().swap(0, 1), "another order");
    refuses("a", |groups| set_rows(&mut groups[1], 0), "no rows");
    refuses("a", |groups| set_rows(&mut groups[1], 2), "the rows that the footer says");
    refuses("a", |groups| set_rows(&mut groups[1], 5), "the rows that the footer says");
    refuses("b", |groups| set_rows(&mut groups[1], 2), "4 values for 2 rows");
    let longer =
        |groups: &mut Vec<_>| change_chunk(&mut groups[1], 0, |own| own.set_num_values(13));
    refuses("a", longer, "fewer values");

    let elsewhere = with_groups(&file, |groups| {
        change_chunk(&mut groups[2], 1, |own| own.set_file_path("part-2.parquet".into()))
    });
    assert_refused(decode(Format::Parquet, elsewhere), ErrorKind::Unsupported, "another file");

    // The rows of the file come just before its list of three groups.
    let mut miscounted = file.clone();
    let at = file.windows(4).rposition(|bytes| bytes == [0x16, 2 * 12, 0x19, 0x3c]).unwrap();
    miscounted[at + 1] = 2 * 13;
    assert_refused(decode(Format::Parquet, miscounted), ErrorKind::Malformed, "13 rows");
}

#[test]
fn unknown_pages_are_refused_and_stray_bytes_are_named() {
    let mut file = in_batches(Format::Parquet, DType::F32, 1);
    let (body, footer) = split_at_footer(Format::Parquet, &file);
    for (between, warnings) in [([0; 100], 0), ([0xff; 100], 1)] {
        let padded = [body, &between, footer].concat();
        let mut tensors = Format::Parquet.decode_all(padded, &DecodeOptions::new());
        assert_eq!(tensors.next().unwrap().unwrap(), counting(DType::F32, &[4, 3]).with_name("a"));
        assert_eq!(tensors.warnings().kinds(), vec![WarningKind::PartLeftOut; warnings]);
    }
    // The first page's type follows the magic and its own field's header.
    file[5] = 2 * 9;
    assert_refused(decode(Format::Parquet, file), ErrorKind::Unsupported, "unknown type 9");
}

#[test]
fn a_buffer_gets_no_more_room_than_its_codec_could_fill() {
    let zeros = [Tensor::zeros(DType::U8, &[0x1234]).unwrap()];
    let options = EncodeOptions::new().compression(Compression::Zstd);
    let mut stream = encode_with(Format::ArrowStream, &zeros, &options);
    let at = stream.windows(8).rposition(|bytes| bytes == 0x1234u64.to_le_bytes()).unwrap();
    stream[at + 3] = 0x7f;
    assert_refused(decode(Format::ArrowStream, stream), ErrorKind::Malformed, "can't have");
}

#[test]
fn the_short_columns_of_a_remote_table_are_fetched_together() {
    const BATCHES: usize = 10;
    let column = |number: usize| {
        let elements =
            ndarray::Array1::from_shape_fn(4 * BATCHES, |row| (number * 100 + row) as f32);
        Tensor::try_from(elements).unwrap().with_name(format!("c{number}"))
    };
    let columns: Vec<_> = (0..200).map(column).collect();
    for (format, compression) in
        TABLES.into_iter().zip([Compression::Lz4, Compression::None, Compression::Zstd])
    {
        let options = EncodeOptions::new().compression(compression).batch_bytes(16 * 200);
        let file = Counted::remote(encode_with(format, &columns, &options));
        let mut tensors = OpenOptions::new().open_blob(Arc::clone(&file) as _).unwrap();
        assert_same_with_labels(&tensors.load().unwrap(), &columns);
        let reads = file.reads();
        assert!(reads < 20 * BATCHES as u64, "{format} takes {reads} reads");
    }
}
