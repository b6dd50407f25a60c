//! `tensorwire convert`.

use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tensorwire::stream::Writer;
use tensorwire::{ErrorKind, Format, Notice, Tensor};

use crate::args::{Convert, format_list};
use crate::input::{Input, format_by_extension, is_standard_stream, refuse_stdin_twice};
use crate::output::Output;
use crate::progress::Progress;
use crate::report::{self, WrongCall};

const BUFFER_BYTES: usize = 128 << 10;

pub fn run(args: &Convert) -> Result<()> {
    refuse_stdin_twice(args.inputs.iter().map(PathBuf::as_path))?;
    let name = match is_standard_stream(&args.output) {
        true => "standard output".into(),
        false => args.output.display().to_string(),
    };
    let format = args.to.or_else(|| format_by_extension(&args.output)).ok_or_else(|| {
        WrongCall(format!("{name}: can't tell its format; pass --to with one of {}", format_list()))
    })?;
    let output = Output::create(&args.output).with_context(|| name.clone())?;

    let mut job =
        Job { args, format, output_name: &name, notices: HashSet::new(), has_own_names: false };
    if format.is_streamable() {
        job.stream(&output)?;
    } else {
        job.write_whole(&output)?;
    }
    output.finish().with_context(|| name.clone())?;
    if !job.has_own_names {
        job.notices.remove(&Notice::NameLeftOut);
    }
    report::notices(&name, &job.notices);
    Ok(())
}

struct Job<'j> {
    args: &'j Convert,
    format: Format,
    output_name: &'j str,
    notices: HashSet<Notice>,
    /// A name that is only a file's stem is no loss.
    has_own_names: bool,
}

impl Job<'_> {
    /// Holds one tensor at a time.
    fn stream(&mut self, output: &Output) -> Result<()> {
        let sizes = self
            .args
            .inputs
            .iter()
            .map(|path| path.metadata().ok().filter(|m| m.is_file()).map(|m| m.len()));
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, Progress::new(output, sizes.sum()));
        for path in &self.args.inputs {
            let mut input = self.open(path)?;
            // One for each input, so that its errors count that input's tensors.
            let mut writer = Writer::new(&mut out, self.format, &self.args.options())?;
            let mut index = 0;
            while let Some(tensor) = input.next() {
                let tensor = self.changed(tensor?, index, path, &input)?;
                writer.write(&tensor).map_err(|error| self.blame(error, &input.name))?;
                if input.is_live && output.is_pipe_or_device() {
                    writer.get_mut().flush().with_context(|| self.output_name.to_owned())?;
                }
                index += 1;
            }
            self.notices.extend(writer.notices());
        }
        out.flush().with_context(|| self.output_name.to_owned())
    }

    fn write_whole(&mut self, output: &Output) -> Result<()> {
        let (mut tensors, mut source) = (Vec::new(), self.output_name.to_owned());
        for path in &self.args.inputs {
            let mut input = self.open(path)?;
            let first = tensors.len();
            while let Some(tensor) = input.next() {
                tensors.push(self.changed(tensor?, tensors.len() - first, path, &input)?);
            }
            if self.args.inputs.len() == 1 {
                source = input.name;
            }
        }
        let frame = self.format.encode_all(&tensors, &self.args.options()).context(source)?;
        self.notices.extend(frame.notices());
        let out = Progress::new(output, Some(frame.len() as u64));
        frame.write_to(out).with_context(|| self.output_name.to_owned())
    }

    fn open(&mut self, path: &Path) -> Result<Input> {
        Input::open(path, &self.args.reading).inspect(|input| self.notices.extend(&input.notices))
    }

    /// The tensor as the options want it.
    fn changed(
        &mut self,
        mut tensor: Tensor<'static>,
        index: usize,
        path: &Path,
        input: &Input,
    ) -> Result<Tensor<'static>> {
        let original = tensor.clone();
        let place = || match original.name() {
            Some(name) => format!("{}: tensor {index} {name:?}", input.name),
            None => format!("{}: tensor {index}", input.name),
        };
        if tensor.name().is_some() {
            self.has_own_names = true;
        } else if self.args.inputs.len() > 1 && !is_standard_stream(path) {
            tensor = tensor.with_name(path.file_stem().unwrap_or_default().to_string_lossy());
        }
        if let Some(names) = &self.args.dim_names {
            tensor = tensor
                .with_dim_names(names.split(',').map(str::trim))
                .context("--dim-names")
                .with_context(place)?;
        }
        if self.args.drop_dim_names {
            tensor = tensor.without_dim_names();
        }
        match self.args.cast {
            Some(dtype) => tensor.cast(dtype).with_context(place),
            None => Ok(tensor),
        }
    }

    /// A failed write is the output's fault, and a refusal the input's.
    fn blame(&self, error: tensorwire::Error, input_name: &str) -> anyhow::Error {
        let name = if error.kind() == ErrorKind::Io { self.output_name } else { input_name };
        anyhow::Error::from(error).context(name.to_owned())
    }
}
