//! ONNX models, external data, sharded checkpoints, npz, and elements under a byte.

use std::fs;

use tempfile::TempDir;
use tensorwire::*;

use crate::support::*;

/// A protobuf field that holds bytes.
fn field(number: u8, value: &[u8]) -> Vec<u8> {
    let varint = |value: usize| [value as u8 | 0x80, (value >> 7) as u8];
    [&varint(usize::from(number) << 3 | 2), &varint(value.len()), value].concat()
}

/// Two u8 in another file.
fn external(entries: &[(&str, &str)]) -> Vec<u8> {
    let entries = entries.iter().flat_map(|(key, value)| {
        field(13, &[field(1, key.as_bytes()), field(2, value.as_bytes())].concat())
    });
    [0x08, 2, 0x10, 2, 0x70, 1].into_iter().chain(entries).collect()
}

#[test]
fn a_model_gives_its_initializers_its_constants_and_then_its_subgraphs() {
    let proto = |name| encode(Format::Onnx, &[sample(DType::F32).with_name(name)]);
    let constant = [
        field(2, b"constant"),
        field(4, b"Constant"),
        field(5, &[field(1, b"value"), field(5, &proto("other"))].concat()),
    ]
    .concat();
    let branch = |graph: &[u8]| field(1, &field(5, &field(6, graph)));
    let graph = [
        branch(&field(5, &proto("inner"))),
        field(1, &constant),
        field(5, &proto("weight")),
        field(15, &field(1, &proto("sparse"))),
    ]
    .concat();
    let mut tensors = Format::OnnxModel
        .decode_all(field(7, &graph), &DecodeOptions::new().skip_unsupported(true));
    assert_eq!(
        tensors
            .by_ref()
            .map(|tensor| tensor.unwrap().name().unwrap().to_owned())
            .collect::<Vec<_>>(),
        ["weight", "constant", "inner"]
    );
    assert!(tensors.warnings()[0].to_string().contains("\"sparse\": a sparse tensor"));
    let deep = (0..100).fold(Vec::new(), |graph, _| branch(&graph));
    assert_refused(decode(Format::OnnxModel, field(7, &deep)), ErrorKind::LimitExceeded, "nested");
}

#[test]
fn a_model_gives_the_tensors_of_any_operator() -> Result<()> {
    let proto = encode(Format::Onnx, &[sample(DType::F32)]);
    let attribute = |name: &str, value: &[u8]| [&field(1, name.as_bytes()), value].concat();
    let node = |domain: &str, operator: &str, attribute: Vec<u8>| {
        let names = [(2, "y"), (4, operator), (7, domain)];
        let names = names.map(|(number, name)| field(number, name.as_bytes())).concat();
        [names, field(5, &attribute)].concat()
    };
    let (tensor, floats) = (field(5, &proto), field(7, &0.5f32.to_le_bytes()));
    let nodes = [
        node("own", "Lookup", attribute("table", &tensor)),
        node("own", "Lookup", attribute("tables", &field(10, &proto).repeat(2))),
        node("ai.onnx.ml", "LinearRegressor", attribute("coefficients", &floats)),
        node("", "ConstantOfShape", attribute("value", &tensor)),
        node("", "Upsample", attribute("scales", &floats)),
    ];
    // This Constant has the value that the function's caller gives it.
    let given = node("", "Constant", attribute("value_float", &field(21, b"alpha")));
    let function = [field(1, b"f"), field(7, &given), field(11, &attribute("bias", &tensor))];
    let graph = nodes.map(|node| field(1, &node)).concat();
    let model = [field(7, &graph), field(25, &function.concat()), field(99, b"new")].concat();

    let mut file = OpenOptions::new().format(Format::OnnxModel).open_bytes(&model)?;
    let tensors = file.load()?;
    let names = Vec::from_iter(tensors.iter().filter_map(Tensor::name));
    assert_eq!(names, ["y.table", "y.tables.0", "y.tables.1", "y.coefficients", "f.bias"]);
    assert_eq!(tensors[3].to_vec::<f32>()?, [0.5]);
    assert_eq!(file.warnings()[0].subjects(), ["the field 99 of the model"]);
    Ok(())
}

#[test]
fn a_tensor_has_its_elements_in_one_known_place() {
    let refused =
        |bytes: Vec<u8>, kind, words| assert_refused(Format::Onnx.decode(bytes), kind, words);
    let inline = [external(&[("location", "a")]), field(9, &[1, 2])].concat();
    refused(inline, ErrorKind::Malformed, "both external data and raw_data");
    refused(external(&[("location", "a"), ("location", "b")]), ErrorKind::Malformed, "twice");
    refused(external(&[("location", "a"), ("codec", "lz4")]), ErrorKind::Unsupported, "\"codec\"");
    refused(vec![0x10, 2, 0x70, 2, 0x4a, 1, 7], ErrorKind::Unsupported, "data_location 2");
}

#[test]
fn external_data_stays_within_its_folder_and_its_file() {
    let outer = TempDir::new().unwrap();
    let folder = outer.path().join("model");
    fs::create_dir(&folder).unwrap();
    [&folder, outer.path()]
        .iter()
        .for_each(|place| fs::write(place.join("w.bin"), [9, 0, 1]).unwrap());
    let read = |entries: &[(&str, &str)], options: OpenOptions| {
        fs::write(folder.join("a.pb"), external(entries)).unwrap();
        options.open(folder.join("a.pb"))?.load()
    };
    let at = |location: &str, offset| {
        read(&[("location", location), ("offset", offset), ("length", "2")], OpenOptions::new())
    };
    assert_eq!(at("./w.bin", "1").unwrap(), [counting(DType::U8, &[2])]);
    fs::write(folder.join("a.pb"), external(&[("location", "w.bin")])).unwrap();
    let mut writer = SaveOptions::new().format(Format::Npy).create(folder.join("w.bin")).unwrap();
    writer.convert(open(folder.join("a.pb")).unwrap(), &Changes::new()).unwrap();
    assert_refused(writer.finish(), ErrorKind::WouldLoseData, "a part of its input");
    assert_refused(at("w.bin", "2"), ErrorKind::Truncated, "has 3 bytes");
    assert_refused(at("../w.bin", "1"), ErrorKind::Malformed, "must be relative");
    assert_refused(
        at(outer.path().join("w.bin").to_str().unwrap(), "1"),
        ErrorKind::Malformed,
        "must be relative",
    );
    assert_refused(at("missing.bin", "1"), ErrorKind::Io, "missing.bin");
    assert_refused(
        Format::Onnx.decode(external(&[("location", "Cargo.toml")])),
        ErrorKind::Unsupported,
        "bytes and pipes",
    );
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../w.bin", folder.join("link.bin")).unwrap();
        assert_refused(at("link.bin", "1"), ErrorKind::Unsupported, "symbolic link");
        assert!(
            read(
                &[("location", "link.bin"), ("offset", "1")],
                OpenOptions::new().follow_links(true)
            )
            .is_ok()
        );
    }
}

#[test]
fn shards_are_written_read_by_need_checked_and_replaced() {
    let folder = TempDir::new().unwrap();
    let at = |name: &str| folder.path().join(name);
    let tensors = [("z", 10), ("a", 10), ("large", 100), ("", 1)].map(|(name, len)| {
        counting(DType::U8, &[len]).with_name(name).with_metadata("format", "pt").unwrap()
    });
    let save = |tensors: &[Tensor<'_>], size| {
        SaveOptions::new().max_shard_size(size).save(at("m.safetensors"), tensors)
    };
    save(&tensors, 20).unwrap();
    assert!(
        save(&[tensors[0].clone(), tensors[1].clone(), counting(DType::F4E2M1, &[1])], 5).is_err()
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 4);
    assert_same_with_labels(&load(folder.path()).unwrap(), &tensors);

    fs::rename(at("m-00001-of-00003.safetensors"), at("m-00003-of-00003.safetensors")).unwrap();
    let select = |name| {
        OpenOptions::new()
            .decode(DecodeOptions::new().select([name]))
            .open(at("m.safetensors.index.json"))?
            .load()
    };
    assert_eq!(select("large").unwrap(), tensors[2..3]);
    assert_refused(select("a"), ErrorKind::Io, "m-00001-of-00003.safetensors");
    assert_refused(
        select("tensor_3"),
        ErrorKind::Malformed,
        "m-00003-of-00003.safetensors\": it lacks",
    );

    save(&tensors, 1000).unwrap();
    assert_eq!(
        (folder.path().read_dir().unwrap().count(), load(at("m.safetensors")).unwrap()),
        (1, tensors.into())
    );
}

#[test]
fn an_index_keeps_its_count_of_parameters_while_that_is_true() -> Result<()> {
    let folder = TempDir::new()?;
    let options = SaveOptions::new().max_shard_size(4);
    let tensors = ["a", "b", "c"].map(|name| counting(DType::U8, &[4]).with_name(name));
    options.save(folder.path().join("m.safetensors"), &tensors)?;
    let index = folder.path().join("m.safetensors.index.json");
    let stated = r#""total_parameters": 8, "total_size""#;
    fs::write(&index, fs::read_to_string(&index)?.replace(r#""total_size""#, stated))?;

    let rewritten = |tensors: Vec<LazyTensor<'static>>| -> Result<String> {
        let mut writer = options.create(folder.path().join("n.safetensors"))?;
        tensors.into_iter().try_for_each(|tensor| writer.write_lazy(tensor))?;
        writer.finish()?;
        Ok(fs::read_to_string(folder.path().join("n.safetensors.index.json"))?)
    };
    let all: Vec<_> = open(&index)?.collect::<Result<_>>()?;
    let cast = all.iter().map(|tensor| tensor.cast(DType::F32)).collect::<Result<_>>()?;
    assert!(rewritten(cast)?.contains(r#""total_parameters": 8"#));
    assert!(!rewritten(all[..2].into())?.contains("total_parameters"));
    let shorter = vec![all[0].index(0, 0)?, all[1].clone(), all[2].clone()];
    assert!(!rewritten(shorter)?.contains("total_parameters"));
    Ok(())
}

#[test]
fn thousands_of_shards_replace_thousands_of_others() {
    let folder = TempDir::new().unwrap();
    for count in [3000, 2000] {
        let named = |at| counting(DType::U8, &[2]).with_name(format!("t{at}"));
        let tensors = Vec::from_iter((0..count).map(named));
        let options = SaveOptions::new().max_shard_size(2);
        options.save(folder.path().join("m.safetensors"), &tensors).unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), count + 1);
        assert_same_with_labels(&load(folder.path()).unwrap(), &tensors);
    }
}

#[test]
fn a_deflated_npz_is_bounded_and_checked() {
    let tensors = [
        Tensor::zeros(DType::F64, &[100_000]).unwrap().with_name("a/b"),
        sample(DType::String).with_name("text"),
    ];
    let mut bytes = Format::Npz
        .encode_all(&tensors, &EncodeOptions::new().compression(Compression::Deflate))
        .unwrap()
        .to_vec()
        .unwrap();
    assert_same_with_labels(&decode(Format::Npz, &bytes).unwrap(), &tensors);
    let limited = DecodeOptions::new().limits(Limits::new().expansion_bytes(100_000));
    assert_eq!(
        Format::Npz.decode_all(&bytes, &limited).next().unwrap().unwrap_err().remedy(),
        Some(Remedy::RaiseExpansionBytes)
    );
    let directory = bytes.windows(4).position(|signature| signature == b"PK\x01\x02").unwrap();
    bytes[directory + 16] ^= 1;
    assert_refused(decode(Format::Npz, &bytes), ErrorKind::Malformed, "checksum");
}

#[test]
fn small_elements_are_packed_low_bits_first_and_masked_when_read() {
    let elements = Tensor::from_vec(&[3], vec![1i8, -1, -8]).unwrap().cast(DType::Int4).unwrap();
    assert!(encode(Format::Onnx, std::slice::from_ref(&elements)).ends_with(&[0xf1, 0x08]));
    assert_eq!(
        Format::Onnx.decode(&[0x08, 3, 0x10, 22, 0x2a, 3, 0xf1, 0x01, 0x08]).unwrap(),
        elements
    );
    assert_eq!(
        Tensor::from_element_bytes(DType::Int4, &[3], &[0x71, 0xff, 0xf8]).unwrap(),
        elements
    );
    assert_eq!(
        elements.to_vec::<Int4>().unwrap(),
        [1, -1, -8].map(|value| Int4::new(value).unwrap())
    );
}

#[test]
fn several_arrays_and_every_spelling_of_npy_are_read() {
    let twice = encode(Format::Npy, &[sample(DType::U8)]).repeat(2);
    assert_eq!(decode(Format::Npy, twice).unwrap().len(), 2);
    let usual = encode(Format::Npy, &[sample(DType::F32)]);
    let at = usual.windows(5).position(|descr| descr == b"'<f4'").unwrap();
    for descr in ["'=f4'", "'f4' ", "'<f' ", "'f'  "] {
        assert_eq!(
            Format::Npy
                .decode([&usual[..at], descr.as_bytes(), &usual[at + 5..]].concat())
                .unwrap(),
            sample(DType::F32)
        );
    }
    assert_eq!(
        Format::Npy.encode(&counting(DType::U8, &[1; 65])).unwrap().warnings().kinds(),
        [WarningKind::RankOverNumpy]
    );
}
