//! From JSON objects and arrays to lazy tensors.

use super::lexer::{Lexer, check_text};
use crate::base::{Limits, MAX_RANK, Quoted, Result, Storage, WarningKind, error};
use crate::bridge::readable::{Builder, Fields, Guess, Token, plain_f32, plain_f64};
use crate::bridge::repeated::repeated;
use crate::codec::{Container, Contents, Input, Member, Opened, Reading, no_member};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::tensor::Metadata;

pub(super) fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let text = input.into_rest()?.hold()?;
    check_text(text.bytes())?;
    if Lexer::new(text.bytes()).peek().is_none() {
        reading.warnings.add(WarningKind::InputEmpty);
    }
    Ok(Container::new(Objects { text, position: 0, is_in_list: false, current: None }))
}

struct Objects<'a> {
    text: Storage<'a>,
    position: usize,
    /// Whether the last object was an item of an array.
    is_in_list: bool,
    current: Option<Object>,
}

#[derive(Default)]
struct Object {
    fields: Fields,
    dtype: Option<String>,
    /// Where the data starts, and its elements if they could be made on the way.
    data: Option<(usize, Option<Builder>)>,
    guess: Guess,
}

impl<'a> Contents<'a> for Objects<'a> {
    fn next_member(&mut self, reading: &mut Reading) -> Result<Option<Member>> {
        let mut lexer = Lexer::new(self.text.bytes());
        lexer.position = self.position;
        self.is_in_list = self.is_in_list && lexer.has_more(b']')?;
        let mut ahead = lexer;
        if !self.is_in_list && ahead.take(b'[') {
            match ahead.peek() {
                Some(b'{') => (lexer, self.is_in_list) = (ahead, true),
                Some(b']') => {
                    return Err(lexer.located(error!(
                        Malformed,
                        "[] could be no tensors or one empty tensor; for that, give a dtype, \
                         shape and data"
                    )));
                }
                _ => {}
            }
        }
        let mut object = Object::default();
        match lexer.peek() {
            None if !self.is_in_list => return Ok(None),
            Some(b'[') if !self.is_in_list => object.read_data(&mut lexer, reading)?,
            Some(b'{') => object.read(&mut lexer, reading)?,
            _ => return Err(lexer.unexpected("a tensor's `{` or `[`")),
        }
        self.position = lexer.position;
        Ok(Some(Member::tensor(self.current.insert(object).fields.name.as_deref())))
    }

    fn open_member(&mut self, reading: &mut Reading) -> Result<Opened<'a>> {
        let object = self.current.take().ok_or_else(no_member)?;
        let dtype = object.dtype.as_deref().map_or_else(|| object.guess.dtype(), dtype_named)?;
        let mut lexer = Lexer::new(self.text.bytes());
        let builder = match object.data.ok_or_else(|| error!(Malformed, "it has no \"data\""))? {
            (_, Some(builder)) => builder,
            (position, None) => {
                lexer.position = position;
                elements(&mut lexer, dtype, reading.options.limits)?
            }
        };
        let tensor: LazyTensor<'a> = builder.finish(object.fields)?;
        Ok(Opened::Tensor(tensor))
    }
}

fn dtype_named(name: &str) -> Result<DType> {
    name.parse().map_err(|error: crate::base::Error| error!(Unsupported, "{error}"))
}

pub(in crate::bridge) fn elements(
    lexer: &mut Lexer<'_>,
    dtype: DType,
    limits: Limits,
) -> Result<Builder> {
    let mut builder = Builder::new(dtype, limits, true);
    lexer.data(|token, lexer| {
        let is_decimal = matches!(token, Token::Float(..));
        builder.push(token)?;
        match dtype {
            DType::F32 if is_decimal => {
                builder.push_more(|| lexer.next_decimal(plain_f32).map(f32::to_le_bytes))
            }
            DType::F64 if is_decimal => {
                builder.push_more(|| lexer.next_decimal(plain_f64).map(f64::to_le_bytes))
            }
            _ => Ok(()),
        }
    })?;
    Ok(builder)
}

impl Object {
    fn read(&mut self, lexer: &mut Lexer<'_>, reading: &Reading) -> Result<()> {
        let (mut seen, mut header_len) = (Vec::new(), 0);
        lexer.object(|lexer, key| {
            if seen.contains(&key) {
                return Err(lexer.located(repeated(&key)));
            } else if key != "data" {
                header_len += { *lexer }.skip()?.len();
                reading.options.limits.check_header(header_len)?;
            }
            match key.as_ref() {
                "data" => self.read_data(lexer, reading)?,
                "name" | "dtype" | "shape" | "dim_names" | "metadata" if lexer.null() => {}
                "name" => self.fields.name = Some(lexer.string()?.into()),
                "dtype" => self.dtype = Some(lexer.string()?.into()),
                "shape" => self.fields.shape = Some(shape(lexer)?),
                "dim_names" => {
                    self.fields.dim_names = Some(per_axis(lexer, |lexer| {
                        Ok(if lexer.null() { None } else { Some(lexer.string()?.into()) })
                    })?)
                }
                "metadata" => self.fields.metadata = metadata(lexer)?,
                _ => {
                    return Err(lexer.located(error!(
                        Malformed,
                        "a tensor has no key {}; its keys are {}",
                        Quoted(&key),
                        Fields::KEYS.join(", ")
                    )));
                }
            }
            seen.push(key);
            Ok(())
        })
    }

    /// In one pass if the tensor is known to be wanted, and its dtype has come.
    fn read_data(&mut self, lexer: &mut Lexer<'_>, reading: &Reading) -> Result<()> {
        let (start, dtype) =
            (lexer.position, self.dtype.as_deref().and_then(|name| name.parse().ok()));
        let builder = dtype
            .filter(|_| reading.options.selection.takes_all())
            .map(|dtype| elements(lexer, dtype, reading.options.limits));
        if builder.is_none() {
            lexer.data(|token, _| {
                self.guess.see(&token);
                Ok(())
            })?;
        }
        self.data = Some((start, builder.transpose()?));
        Ok(())
    }
}

pub(in crate::bridge) fn shape(lexer: &mut Lexer<'_>) -> Result<Vec<usize>> {
    per_axis(lexer, |lexer| {
        let start = *lexer;
        let size = lexer.scalar()?.as_integer().and_then(|size| size.try_into().ok());
        size.ok_or_else(|| {
            start.located(error!(Malformed, "a size must be a whole number, and not negative"))
        })
    })
}

fn per_axis<'t, T>(
    lexer: &mut Lexer<'t>,
    item: impl Fn(&mut Lexer<'t>) -> Result<T>,
) -> Result<Vec<T>> {
    let mut items = Vec::new();
    lexer.list(|lexer| match items.len() {
        MAX_RANK => Err(lexer.located(error!(Unsupported, "a tensor has at most {MAX_RANK} axes"))),
        _ => item(lexer).map(|item| items.push(item)),
    })?;
    Ok(items)
}

fn metadata(lexer: &mut Lexer<'_>) -> Result<Metadata> {
    let mut metadata = Metadata::new();
    lexer.object(|lexer, key| match metadata.insert(key.to_string(), lexer.string()?.into()) {
        Some(_) => Err(lexer.located(repeated(&key))),
        None => Ok(()),
    })?;
    Ok(metadata)
}
