//! `tensorwire diff`.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use tensorwire::Tensor;

use crate::args::Diff;
use crate::input::{Input, refuse_stdin_twice};
use crate::report::escaped;

struct Side {
    name: String,
    tensors: Vec<Tensor<'static>>,
}

pub fn run(args: &Diff) -> Result<ExitCode> {
    refuse_stdin_twice([args.a.as_path(), args.b.as_path()])?;
    let (a, b) = (Side::read(&args.a, args)?, Side::read(&args.b, args)?);
    let Some(difference) = first_difference(&a, &b) else { return Ok(ExitCode::SUCCESS) };
    // The status tells the answer even if nobody reads the line.
    let _ = writeln!(
        io::stdout(),
        "{}",
        escaped(&format!("{} and {} differ: {difference}", a.name, b.name))
    );
    Ok(ExitCode::from(1))
}

impl Side {
    fn read(path: &Path, args: &Diff) -> Result<Self> {
        let input = Input::open(path, &args.reading)?;
        let compared = |tensor: Tensor<'static>| {
            if args.ignore_dim_names { tensor.without_dim_names() } else { tensor }
        };
        Ok(Self {
            name: input.name.clone(),
            tensors: input.map(|tensor| tensor.map(compared)).collect::<Result<_>>()?,
        })
    }

    /// The tensors by name, if each has its own.
    fn by_name(&self) -> Option<HashMap<&str, &Tensor<'static>>> {
        let named: HashMap<_, _> =
            self.tensors.iter().filter_map(|tensor| Some((tensor.name()?, tensor))).collect();
        (named.len() == self.tensors.len()).then_some(named)
    }

    fn name_not_in(&self, other: &HashMap<&str, &Tensor<'_>>) -> Option<String> {
        let name =
            self.tensors.iter().filter_map(Tensor::name).find(|name| !other.contains_key(name))?;
        Some(format!("only {} has a tensor {name:?}", self.name))
    }
}

fn first_difference(a: &Side, b: &Side) -> Option<String> {
    if let (Some(in_a), Some(in_b)) = (a.by_name(), b.by_name()) {
        return a.name_not_in(&in_b).or_else(|| b.name_not_in(&in_a)).or_else(|| {
            a.tensors.iter().find_map(|tensor| {
                let name = tensor.name()?;
                Some(format!("tensor {name:?}: {}", tensor.diff(in_b.get(name)?)?))
            })
        });
    }
    if a.tensors.len() != b.tensors.len() {
        return Some(format!("number of tensors: {} and {}", a.tensors.len(), b.tensors.len()));
    }
    let mut pairs = a.tensors.iter().zip(&b.tensors).enumerate();
    pairs.find_map(|(index, (a, b))| Some(format!("tensor {index}: {}", a.diff(b)?)))
}
