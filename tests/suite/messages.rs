//! FlatBuffers of the user's own schema, one by one and in logs.

use std::io::Read;

use ::flatbuffers::FlatBufferBuilder;
use tensorwire::bridge::flatbuffer_message::{Schema, decode_all, encode_all};
use tensorwire::*;

use crate::support::*;

fn kinds() -> (Schema, Vec<u8>) {
    let [schema, message] =
        ["fbs", "bin"].map(|end| project_file(&format!("tests/fixtures/schemas/kinds.{end}")));
    (Schema::from_bytes(&schema).unwrap(), message)
}

fn schema(fields: &str) -> Schema {
    format!("include 'tensor.fbs'; table T {{ {fields} }} root_type T;").parse().unwrap()
}

fn read(schema: &Schema, bytes: &[u8]) -> Result<Vec<Tensor<'static>>> {
    decode_all(bytes.to_vec(), &DecodeOptions::new().schema(schema)).collect()
}

fn write(schema: &Schema, tensors: &[Tensor<'_>]) -> Result<Vec<u8>> {
    encode_all(tensors, &EncodeOptions::new().schema(schema))?.to_vec()
}

fn log_of(schema: &Schema, messages: impl IntoIterator<Item = Vec<Tensor<'static>>>) -> Vec<u8> {
    let options = EncodeOptions::new().schema(schema).size_prefixed(true);
    messages
        .into_iter()
        .flat_map(|one| encode_all(&one, &options).unwrap().to_vec().unwrap())
        .collect()
}

fn number<T: Element>(name: &str, value: T) -> Tensor<'static> {
    Tensor::scalar(value).unwrap().with_name(name)
}

fn text(name: &str, value: &str) -> Tensor<'static> {
    Tensor::from_strings(&[value]).unwrap().reshape(&[]).unwrap().into_owned().with_name(name)
}

#[test]
fn each_kind_of_field_is_read_and_written_by_its_path() {
    let (schema, message) = kinds();
    let tensors = read(&schema, &message).unwrap();
    let line = |one: &Tensor<'_>| {
        format!("{} {} {:?} {}", one.name().unwrap(), one.dtype(), one.shape(), one.preview())
    };
    insta::assert_snapshot!(Vec::from_iter(tensors.iter().map(line)).join("\n"));
    assert_eq!((tensors[1].metadata()["name"].as_str(), tensors[1].axis("x").unwrap()), ("own", 0));
    let written = write(&schema, &tensors).unwrap();
    assert_same_with_labels(&read(&schema, &written).unwrap(), &tensors);
    assert_same_with_labels(
        &read(&schema, &project_file("tests/frozen/messages/kinds.bin")).unwrap(),
        &tensors,
    );

    let untagged =
        Vec::from_iter(tensors.iter().filter(|one| one.name() != Some("any_type")).cloned());
    assert_eq!(write(&schema, &untagged).unwrap(), written);
}

#[test]
fn tensors_that_are_named_like_indexes_keep_their_names_and_order() {
    let listed = schema("all: [tensorwire.Tensor];");
    // A vector of two, whose Tensors are named "x" and "y", and then "1" and "0".
    let mut message = write(&listed, &[number("all.x", 5u8), number("all.y", 6u8)]).unwrap();
    for (old, new) in [(b'x', b'1'), (b'y', b'0')] {
        let at = message.windows(6).position(|text| text == [1, 0, 0, 0, old, 0]).unwrap();
        message[at + 4] = new;
    }
    let tensors = read(&listed, &message).unwrap();
    let names = tensors.iter().map(|one| (one.name().unwrap(), one.metadata()["name"].as_str()));
    assert_eq!(Vec::from_iter(names), [("all.0", "1"), ("all.1", "0")]);
    assert_eq!(write(&listed, &tensors).unwrap(), message);
}

#[test]
fn a_name_that_starts_with_an_index_is_a_tensors_own_in_a_vector_of_unions() {
    let mixed: Schema = "include 'tensor.fbs'; table Note { text: string; }
        union Item { Weight: tensorwire.Tensor, Note } table T { all: [Item]; } root_type T;"
        .parse()
        .unwrap();
    let tensors = [
        Tensor::from_vec(&[3], vec![1u8, 2, 1]).unwrap().with_name("all_type"),
        number("all.2.weight", 5u8),
        text("all.1.text", "between"),
        number("all.0.weight", 6u8),
    ];
    assert_same_with_labels(&read(&mixed, &write(&mixed, &tensors).unwrap()).unwrap(), &tensors);
}

#[test]
fn elements_are_shared_and_aligned_and_a_root_may_be_a_tensor() {
    let own = schema(
        "flag: bool; far: [double] (vector64); word: string (offset64); t: tensorwire.Tensor;",
    );
    let far = counting(DType::F64, &[3]).with_name("far");
    let tensors = [
        number("flag", true),
        far,
        text("word", "é"),
        counting(DType::I16, &[2, 3]).with_name("t"),
    ];
    let bytes = misaligned(&write(&own, &tensors).unwrap(), 0);
    let (back, len) = Format::FlatbufferMessage
        .decode_first(bytes.clone(), &DecodeOptions::new().schema(&own))
        .unwrap();
    assert_same_with_labels(&back, &tensors);
    assert!(
        bytes[..len].as_ptr_range().contains(&back[1].as_slice::<f64>().unwrap().as_ptr().cast())
    );
    assert_eq!((back[3].as_ptr().unwrap().addr() - bytes.as_ptr().addr()) % 64, 0);

    let ours = Schema::open("tensor.fbs").unwrap();
    for tensor in DType::ALL.iter().map(|dtype| [sample(*dtype).with_name("x")]) {
        assert_same_with_labels(&read(&ours, &write(&ours, &tensor).unwrap()).unwrap(), &tensor);
    }
}

#[test]
fn writing_refuses_what_would_not_come_back() {
    let own = schema("n: byte; v: [float]; s: string (required); more: [T];");
    for (tensor, kind, words) in [
        (number("n", 300), ErrorKind::WouldLoseData, "i8 has no value 300"),
        (
            counting(DType::F32, &[2, 2]).with_name("v"),
            ErrorKind::WouldLoseData,
            "the shape [n], not [2, 2]",
        ),
        (
            counting(DType::F32, &[2]).with_name("v").with_dim_names(["x"]).unwrap(),
            ErrorKind::WouldLoseData,
            "dimension names",
        ),
        (text("n", "1"), ErrorKind::TypeMismatch, "field \"n\""),
        (number("m", 1), ErrorKind::WouldLoseData, "T has no field for \"m\""),
        (text("s", "again"), ErrorKind::WouldLoseData, "size_prefixed"),
        (number("more.0.n", 1), ErrorKind::InvalidArgument, "\"more.0.s\": it is required"),
        (number("more.99999999999.n", 1), ErrorKind::LimitExceeded, "list of tensors"),
        (number(&("more.0.".repeat(99) + "n"), 1), ErrorKind::LimitExceeded, "64 tables"),
    ] {
        assert_refused(write(&own, &[text("s", ""), tensor]), kind, words);
    }
    assert_refused(
        Format::FlatbufferMessage.encode(&number("n", 1)),
        ErrorKind::InvalidArgument,
        "schema",
    );
}

#[test]
fn a_vector_must_be_sorted_by_its_key() {
    let unsorted = |schema: &Schema, tensors: &[Tensor<'_>]| {
        assert_refused(write(schema, tensors), ErrorKind::InvalidArgument, "sorted by its key");
    };
    let binary = Schema::from_bytes(&project_file("tests/fixtures/schemas/kinds.bfbs")).unwrap();
    let notes = |a, b| [text("notes.0.text", a), text("notes.1.text", b)];
    for (a, b) in [("Z", "a"), ("a", "aa"), ("aa", "b"), ("z", "é")] {
        write(&binary, &notes(a, b)).unwrap();
        write(&binary, &notes(a, a)).unwrap();
        unsorted(&binary, &notes(b, a));
    }

    let own: Schema =
        "table I { k: short = 5 (key); n: int; } struct F { n: float; k: float (key); }
        struct A { k: [ubyte:2] (key); } table T { i: [I]; f: [F]; a: [A]; } root_type T;"
            .parse()
            .unwrap();
    write(&own, &[number("i.0.k", -1), number("i.1.n", 0), number("i.2.k", 256)]).unwrap();
    unsorted(&own, &[number("i.0.n", 0), number("i.1.k", 4)]);
    let pairs =
        |name, all: [f32; 4]| [Tensor::from_vec(&[2, 2], all.to_vec()).unwrap().with_name(name)];
    write(&own, &pairs("f", [9.0, -2.0, 0.0, -1.0])).unwrap();
    unsorted(&own, &pairs("f", [0.0, -1.0, 9.0, -2.0]));
    unsorted(&own, &pairs("f", [0.0, f32::NAN, 0.0, 1.0]));
    write(&own, &pairs("a", [1.0, 9.0, 200.0, 0.0])).unwrap();
    unsorted(&own, &pairs("a", [1.0, 9.0, 1.0, 8.0]));
}

#[test]
fn an_empty_vector_of_tables_is_written_if_it_is_required_and_else_named() {
    let (required, optional) = (schema("id: int; w: [T] (required);"), schema("id: int; w: [T];"));
    let message = write(&required, &[number("id", 1)]).unwrap();
    let warnings = |schema: &Schema| {
        let mut tensors = decode_all(&message, &DecodeOptions::new().schema(schema));
        assert_eq!(tensors.by_ref().collect::<Result<Vec<_>>>().unwrap(), [number("id", 1)]);
        String::from_iter(tensors.warnings().iter().map(ToString::to_string))
    };
    assert_eq!(warnings(&required), "");
    assert!(warnings(&optional).contains("the empty vector w"));
}

#[test]
fn all_of_a_message_is_read_or_named() {
    let (old, new) = (schema("a: int;"), schema("a: int; b: [int];"));
    let tensors = vec![number("a", 1), counting(DType::I32, &[2]).with_name("b")];
    let message = write(&new, &tensors).unwrap();
    let mut partly = decode_all(&message, &DecodeOptions::new().schema(&old));
    assert_eq!(partly.next().unwrap().unwrap(), tensors[0]);
    assert!(partly.warnings()[0].to_string().contains("a field of T that the schema lacks"));

    let options = DecodeOptions::new().schema(&schema("a: T; b: T;")).size_prefixed(true);
    let mut hollow = decode_all(sharing(2), &options);
    assert!(hollow.next().is_none());
    assert!(hollow.warnings()[0].to_string().contains("the empty table b"));

    assert_refused(read(&new, &message.repeat(2)), ErrorKind::Malformed, "a second message");
    assert_refused(
        read(&new, &log_of(&new, [tensors.clone(), tensors])),
        ErrorKind::Malformed,
        "size_prefixed",
    );
    assert_refused(read(&kinds().0, &message), ErrorKind::Malformed, "identifier KIND");
}

#[test]
fn damage_is_an_error_or_a_sound_message() {
    let (schema, whole) = kinds();
    let (tensors, mut refusals) = (read(&schema, &whole).unwrap(), 0);
    for at in 0..whole.len() {
        assert!(
            read(&schema, &whole[..at]).map_or(true, |cut| cut == tensors && whole.len() - at < 4)
        );
        let mut bytes = whole.clone();
        bytes[at] ^= [1, 4, 0x80][at % 3];
        match read(&schema, &bytes).and_then(|tensors| Ok((write(&schema, &tensors)?, tensors))) {
            Ok((again, tensors)) => assert_eq!(read(&schema, &again).unwrap(), tensors, "{at}"),
            Err(_) => refusals += 1,
        }
    }
    assert!(refusals > whole.len() / 3, "{refusals}");
}

/// A size-prefixed message in which both fields of each table point at the next.
fn sharing(levels: usize) -> Vec<u8> {
    let (mut builder, mut child) = (FlatBufferBuilder::new(), None);
    for _ in 0..levels {
        let start = builder.start_table();
        if let Some(child) = child {
            builder.push_slot_always(4, child);
            builder.push_slot_always(6, child);
        }
        child = Some(builder.end_table(start));
    }
    builder.finish_size_prefixed(child.unwrap(), None);
    builder.finished_data().into()
}

#[test]
fn tables_that_share_their_children_are_bounded_in_a_message_and_in_a_log() {
    let limits = Limits::new().header_bytes(1 << 18).expansion_bytes(1 << 18);
    let options =
        DecodeOptions::new().schema(&schema("a: T; b: T;")).size_prefixed(true).limits(limits);
    let read = |log: Vec<u8>| decode_all(log, &options).collect::<Result<Vec<_>>>();
    assert_eq!(read(sharing(10)).unwrap(), []);
    assert_eq!(read(sharing(1).repeat(10_000)).unwrap(), []);
    assert_refused(read(sharing(40)), ErrorKind::LimitExceeded, "list of tensors");
    assert_refused(read(sharing(100)), ErrorKind::LimitExceeded, "64 tables");
    assert_refused(read(sharing(10).repeat(9)), ErrorKind::LimitExceeded, "an expansion");
}

const FRAME: &str = "id: uint; word: string; image: tensorwire.Tensor; extra: [int];";

fn frame(id: u32) -> Vec<Tensor<'static>> {
    let image = Tensor::from_vec(&[2, 2], vec![id; 4]).unwrap().with_dim_names(["H", "W"]).unwrap();
    let extra = (id % 100 == 99).then(|| counting(DType::I32, &[3]).with_name("extra"));
    [number("id", id), text("word", &id.to_string()), image.with_name("image")]
        .into_iter()
        .chain(extra)
        .collect()
}

fn stacked(
    log: impl Read + Send,
    options: DecodeOptions,
    changes: Changes,
) -> Result<Vec<Tensor<'static>>> {
    let input = OpenOptions::new().decode(options.size_prefixed(true)).open_reader(log)?;
    let mut bytes = Vec::new();
    let mut writer = TensorWriter::new(&mut bytes, Format::Flatbuffer, &EncodeOptions::new())?;
    writer.convert(input, &changes.join(Join::Stack))?;
    writer.finish()?;
    decode(Format::Flatbuffer, bytes)
}

#[test]
fn a_log_is_stacked_as_its_messages_would_be_one_by_one() {
    let (own, count) = (schema(FRAME), 300);
    let log = log_of(&own, (0..count).map(frame));
    let options = DecodeOptions::new().schema(&own);
    let column = |at: usize| {
        Tensor::stack(&Vec::from_iter((0..count).map(|id| frame(id).remove(at))), 0).unwrap()
    };
    let all = stacked(&log[..], options.clone().excluding(["extra"]), Changes::new()).unwrap();
    assert_same_with_labels(&all, &[0, 1, 2].map(column));
    let changed =
        stacked(&log[..], options.clone().select(["2", "id"]), Changes::new().cast(DType::F32))
            .unwrap();
    assert_eq!(changed, [2, 0].map(|at| column(at).cast(DType::F32).unwrap()));
    let rare = options.clone().select(["extra"]);
    assert_refused(
        stacked(&log[..], rare.clone(), Changes::new()),
        ErrorKind::InvalidArgument,
        "drop_nulls",
    );
    let rare = rare.drop_nulls(true).size_prefixed(true);
    assert_eq!(stacked(&log[..], rare.clone(), Changes::new()).unwrap()[0].shape(), [3, 3]);
    let input = OpenOptions::new().decode(rare).open_reader(&log[..]).unwrap();
    let mut writer = TensorWriter::new(Vec::new(), Format::Json, &EncodeOptions::new()).unwrap();
    writer.convert(input, &Changes::new().join(Join::Stack)).unwrap();
    assert_eq!(writer.finish().unwrap()[0].subjects(), ["297 of 300"]);

    let uneven = stacked(&log[..], options.clone(), Changes::new());
    assert_refused(
        uneven,
        ErrorKind::InvalidArgument,
        "message 99: it has \"extra\", which message 0 lacks",
    );
    let cut = stacked(&log[..log.len() - 1], options.select(["id"]), Changes::new());
    assert_refused(cut, ErrorKind::Truncated, "message 299");

    let own = schema("v: [int];");
    let full = vec![counting(DType::I32, &[2]).with_name("v")];
    let log = [log_of(&own, [full]), sharing(1)].concat();
    let gap = stacked(&log[..], DecodeOptions::new().schema(&own), Changes::new());
    assert_refused(gap, ErrorKind::InvalidArgument, "message 1: it lacks \"v\"");
}

#[test]
fn every_way_to_stack_takes_only_rows_that_line_up() {
    let own = schema("x: string; y: int = null;");
    let (x, y) = (vec![text("x", "1")], vec![number("y", 2)]);
    let log = log_of(&own, [x.clone(), x, y]);
    let options = DecodeOptions::new().schema(&own).size_prefixed(true);
    let open =
        |options: &DecodeOptions| OpenOptions::new().decode(options.clone()).open_reader(&log[..]);
    let mut settings = options::Settings::new(|_, _| None);
    settings.set("stack", "true").unwrap();
    let stacks = |options| {
        [
            settings.changes().apply(open(&options).unwrap()),
            settings.list([open(&options)]).map(|all| all.tensors),
        ]
    };
    let only_x = options.clone().select(["x"]);
    for uneven in [options, only_x.clone()].into_iter().flat_map(stacks) {
        assert_refused(uneven, ErrorKind::InvalidArgument, "message 2: it lacks \"x\"");
    }
    for even in stacks(only_x.drop_nulls(true)) {
        assert_eq!(even.unwrap()[0].shape(), [2]);
    }

    let column = [counting(DType::I32, &[2]).with_name("y")];
    let writing = EncodeOptions::new().schema(&own).size_prefixed(true);
    assert_refused(encode_all(&column, &writing), ErrorKind::WouldLoseData, "Changes::unstack");
}

#[test]
fn messages_stay_apart_from_log_to_log() {
    let own = schema("x: int = null; y: int = null; z: int = null;");
    let messages = [vec![number("x", 1), number("z", 2)], vec![number("y", 3)]];
    let (log, mut bytes) = (log_of(&own, messages), Vec::new());
    let options = DecodeOptions::new().schema(&own).size_prefixed(true).excluding(["z"]);
    let input = OpenOptions::new().decode(options).open_reader(&log[..]).unwrap();
    let writing = EncodeOptions::new().schema(&own).size_prefixed(true);
    let mut writer = TensorWriter::new(&mut bytes, Format::FlatbufferMessage, &writing).unwrap();
    writer.convert(input, &Changes::new()).unwrap();
    writer.finish().unwrap();
    assert_eq!(bytes, log_of(&own, [vec![number("x", 1)], vec![number("y", 3)]]));
}

#[test]
fn a_log_gives_each_message_before_it_reads_the_next() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            Err(std::io::ErrorKind::ConnectionReset.into())
        }
    }
    let own = schema(FRAME);
    let (log, options) =
        (log_of(&own, [frame(0), frame(1)]), DecodeOptions::new().schema(&own).size_prefixed(true));
    let open = OpenOptions::new().decode(options.clone().select(["image", "id"]));
    let mut file = open.open_reader(log.as_slice().chain(Broken)).unwrap();
    for expected in [0, 1].into_iter().flat_map(|id| [2, 0].map(|at| frame(id).remove(at))) {
        assert_eq!(file.next().unwrap().unwrap().load().unwrap(), expected);
    }
    assert_eq!(file.next().unwrap().unwrap_err().kind(), ErrorKind::Io);

    let (mut decoder, mut tensors) =
        (stream::Decoder::new(Format::FlatbufferMessage, &options).unwrap(), Vec::new());
    for mut piece in log.chunks(7) {
        tensors.extend(std::iter::from_fn(|| decoder.push(&mut piece).unwrap()));
    }
    decoder.finish().unwrap();
    assert_same_with_labels(&tensors, &[frame(0), frame(1)].concat());
    assert_refused(
        decoder.push(&mut &[4, 0, 0, 0, 0, 0, 0, 0][..]),
        ErrorKind::Malformed,
        "message 2",
    );

    let writing = EncodeOptions::new().schema(&own).size_prefixed(true);
    assert_eq!(encode_all(&tensors, &writing).unwrap().to_vec().unwrap(), log);
    assert_refused(encode_all(&tensors[1..], &writing), ErrorKind::InvalidArgument, "\"id\"");
}
