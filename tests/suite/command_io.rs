//! The command among files, pipes and signals.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Stdio};

use tensorwire::*;

use crate::command::{folder, tensorwire};
use crate::support::*;

fn piped(folder: &Path, arguments: &str) -> Child {
    tensorwire(folder, arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

fn listing(folder: &Path) -> Vec<std::ffi::OsString> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    names
}

#[test]
fn a_failure_leaves_the_folder_as_it_was() {
    let folder = folder();
    let before = listing(folder.path());
    for output in ["new.tensor", "matrix.tensor", "cut.compact"] {
        let old = fs::read(folder.path().join(output)).ok();
        let result = tensorwire(folder.path(), &format!("convert cut.compact -o {output}"))
            .output()
            .unwrap();
        assert_eq!(result.status.code(), Some(1));
        assert_eq!(
            (fs::read(folder.path().join(output)).ok(), listing(folder.path())),
            (old, before.clone())
        );
    }
}

#[test]
fn a_mapped_file_converts_onto_itself() {
    let (folder, tensors) = (folder(), vec![counting(DType::U32, &[1 << 20]); 6]);
    let path = folder.path().join("large.tensor");
    fs::write(&path, encode(Format::ArrowTensor, &tensors)).unwrap();
    assert!(
        tensorwire(folder.path(), "convert large.tensor -o large.tensor --to compact")
            .status()
            .unwrap()
            .success()
    );
    assert!(fs::read(&path).unwrap() == encode(Format::Compact, &tensors));
}

#[test]
fn a_pipe_gives_each_tensor_before_the_next_has_come() {
    let folder = folder();
    let mut child = piped(folder.path(), "convert - -o - --to compact");
    for value in 0..3u8 {
        let tensor = Tensor::try_from(ndarray::arr0(value)).unwrap();
        child.stdin.as_ref().unwrap().write_all(&encode(Format::ArrowTensor, &[tensor])).unwrap();
        let mut answer = [0; 3];
        child.stdout.as_mut().unwrap().read_exact(&mut answer).unwrap();
        assert_eq!(answer, [7, 0, value]);
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn every_format_passes_through_a_pipe() {
    let (folder, tensors) = (folder(), [counting(DType::F32, &[2, 3])]);
    for format in writable() {
        let child = piped(folder.path(), &format!("convert - --from {format} -o - --to {format}"));
        child.stdin.as_ref().unwrap().write_all(&encode(*format, &tensors)).unwrap();
        let [passed, direct] =
            [child.wait_with_output().unwrap().stdout, encode(*format, &tensors)];
        // In a pipe, a zip's checksum follows its member. A copied table gets a new footer.
        let may_differ = matches!(format, Format::Pytorch | Format::Parquet);
        assert!(passed == direct || may_differ, "{format}");
        assert_eq!(decode(*format, passed).unwrap(), decode(*format, direct).unwrap());
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let folder = folder();
    for arguments in [
        "convert - --from compact -o - --to flatbuffer",
        "convert - --from compact -o - --to npy",
        "inspect - --from compact --json",
    ] {
        let mut child = piped(folder.path(), arguments);
        drop(child.stdout.take());
        child.stdin.as_ref().unwrap().write_all(&[7, 0, 1]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
    }
}

#[test]
fn spaces_around_commas_make_no_difference() {
    let folder = folder();
    let output =
        tensorwire(folder.path(), "convert matrix.tensor -o - --to arrow-tensor --dim-names")
            .arg("a b , c")
            .output();
    assert!(
        Format::ArrowTensor
            .decode(output.unwrap().stdout)
            .unwrap()
            .dim_names()
            .eq([Some("a b"), Some("c")])
    );
}

#[cfg(unix)]
#[test]
fn an_existing_output_keeps_its_link_and_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = folder();
    let (link, file) = (folder.path().join("link.npy"), folder.path().join("image.npy"));
    symlink(&file, &link).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    assert!(
        tensorwire(folder.path(), "convert image.npy -o link.npy --cast f32")
            .status()
            .unwrap()
            .success()
    );
    assert!(link.is_symlink() && file.metadata().unwrap().permissions().mode() & 0o777 == 0o600);
    assert_eq!(Format::Npy.decode(fs::read(file).unwrap()).unwrap().dtype(), DType::F32);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error_that_names_the_output() {
    let output = tensorwire(folder().path(), "convert image.npy -o /dev/full --to compact")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(output.stderr.starts_with(b"error: /dev/full: No space left"));
}
