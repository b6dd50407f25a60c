//! From the tokens of a `.fbs` and its includes to declarations, whose names are not looked up yet.

use std::collections::HashSet;
use std::rc::Rc;

use super::tokens::{Kind, Token, Tokens};
use super::{MAX_BYTES, MAX_NAME_BYTES, constants};
use crate::base::{Quoted, Result, without_bom};
use crate::bridge::flatbuffer_bundle::SCHEMAS;
use crate::bridge::flatbuffer_message::MAX_DEPTH;
use crate::bridge::flatbuffer_message::model::Repeat;

/// The attributes that need no declaration. Most only concern generated code.
const KNOWN_ATTRIBUTES: &str = "bit_flags cpp_ptr_type cpp_ptr_type_get cpp_str_flex_ctor \
    cpp_str_type cpp_type csharp_partial deprecated flexbuffer force_align hash id idempotent key \
    native_custom_alloc native_default native_inline native_type native_type_pack_name \
    nested_flatbuffer offset64 original_order private required shared streaming vector64";

#[derive(Default)]
pub(super) struct Syntax {
    /// In the order in which flatc meets them: those of an included file come first.
    pub declarations: Vec<Declaration>,
    pub root: Option<(Token, Scope)>,
    pub identifier: Option<[u8; 4]>,
    /// The requests and responses of services.
    pub messages: Vec<(Token, Scope)>,
}

/// Where a name stands, which decides what it means.
#[derive(Clone)]
pub(super) struct Scope {
    pub namespace: Rc<str>,
    /// The number of declarations before it.
    pub position: usize,
}

pub(super) struct Declaration {
    pub name: Token,
    pub scope: Scope,
    pub attributes: Attributes,
    pub body: Body,
}

pub(super) enum Body {
    Table(Vec<Field>),
    Struct(Vec<Field>),
    /// With the name of its integer type, which a union need not have.
    Enum(Option<Token>, Vec<Variant>),
    Union(Option<Token>, Vec<Variant>),
}

pub(super) struct Field {
    pub name: Token,
    pub type_name: Token,
    pub repeat: Repeat,
    /// `[]` is the mark that opens it.
    pub default: Option<Token>,
    pub attributes: Attributes,
}

pub(super) struct Variant {
    pub name: Token,
    /// Of a union's member whose type is not its name.
    pub type_name: Option<Token>,
    pub value: Option<Token>,
}

/// Names, with their values.
pub(super) struct Attributes(Vec<(Token, Option<Token>)>);

impl Attributes {
    /// The value of an attribute, or its name if it has none.
    pub fn get(&self, name: &str) -> Option<&Token> {
        let (key, value) = self.0.iter().find(|(key, _)| key.text == name)?;
        Some(value.as_ref().unwrap_or(key))
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }
}

type Read<'r> = &'r mut dyn FnMut(&str) -> Result<Option<Vec<u8>>>;

pub(super) fn parse(name: &str, bytes: &[u8], read: Read<'_>) -> Result<Syntax> {
    let attributes = KNOWN_ATTRIBUTES.split_whitespace().map(String::from).collect();
    let mut parser =
        Parser { syntax: Syntax::default(), read, attributes, seen: HashSet::new(), bytes: 0 };
    parser.file(name, "", bytes, 0)?;
    Ok(parser.syntax)
}

struct Parser<'r> {
    syntax: Syntax,
    read: Read<'r>,
    attributes: HashSet<String>,
    /// The name and the text of each file so far. Different paths may lead to one.
    seen: HashSet<(String, Vec<u8>)>,
    bytes: usize,
}

impl Parser<'_> {
    /// `folder` is the way to it from the first file, and is empty or ends in a slash.
    fn file(&mut self, name: &str, folder: &str, bytes: &[u8], depth: usize) -> Result<()> {
        let mut tokens = Tokens::new(name, bytes)?;
        self.bytes += bytes.len();
        if self.bytes > MAX_BYTES || depth > MAX_DEPTH {
            return Err(tokens.next.error("the schema has over 16 MiB, or includes over 64 deep"));
        }
        let own_name = name.rsplit(['/', '\\']).next().unwrap_or_default();
        let text = without_bom(bytes).iter().copied().filter(|byte| *byte != b'\r').collect();
        if !self.seen.insert((own_name.into(), text)) {
            return Ok(());
        }
        let mut namespace = Rc::from("");
        while tokens.next.kind != Kind::End {
            let keyword = tokens.of_kind(&[Kind::Name], "a declaration")?;
            let position = self.syntax.declarations.len();
            let scope = Scope { namespace: Rc::clone(&namespace), position };
            match keyword.text.as_str() {
                "table" | "struct" | "enum" | "union" => {
                    self.declaration(&mut tokens, &keyword.text, scope)?;
                    continue;
                }
                "rpc_service" => {
                    self.service(&mut tokens, &scope)?;
                    continue;
                }
                "include" => {
                    self.include(&tokens.of_kind(&[Kind::Text], "a file")?, folder, depth)?
                }
                "namespace" if tokens.next.text == ";" => namespace = "".into(),
                "namespace" => namespace = dotted_name(&mut tokens, "a namespace")?.text.into(),
                "attribute" => {
                    self.attributes
                        .insert(tokens.of_kind(&[Kind::Name, Kind::Text], "a name")?.text);
                }
                "native_include" | "file_extension" => {
                    tokens.of_kind(&[Kind::Text], "a string")?;
                }
                // These two count only in the first file.
                "root_type" => {
                    let root = dotted_name(&mut tokens, "a table")?;
                    if depth == 0 {
                        self.syntax.root = Some((root, scope));
                    }
                }
                "file_identifier" => {
                    let given = tokens.of_kind(&[Kind::Text], "a string")?;
                    let bytes = given.text.as_bytes().try_into();
                    let bytes = bytes.map_err(|_| given.unexpected("an identifier of 4 bytes"))?;
                    if depth == 0 {
                        self.syntax.identifier = Some(bytes);
                    }
                }
                _ => return Err(keyword.unexpected("a declaration")),
            }
            tokens.expect(";")?;
        }
        Ok(())
    }

    /// Looks beside the including file, then beside the first, and then among our own.
    fn include(&mut self, file: &Token, folder: &str, depth: usize) -> Result<()> {
        let name = file.text.replace('\\', "/");
        for path in [format!("{folder}{name}"), name.clone()] {
            if let Some(bytes) = (self.read)(&path)? {
                let folder = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1)).0;
                return self.file(&path, folder, &bytes, depth + 1);
            }
        }
        match SCHEMAS.iter().find(|(ours, _)| name.rsplit('/').next() == Some(ours)) {
            Some((ours, text)) => self.file(ours, "", text.as_bytes(), depth + 1),
            None => Err(file.error(format_args!("there is no file {} to include", Quoted(&name)))),
        }
    }

    fn declaration(&mut self, tokens: &mut Tokens, keyword: &str, scope: Scope) -> Result<()> {
        let name = name(tokens, "a name")?;
        let has_type = matches!(keyword, "enum" | "union") && tokens.skip(":")?;
        let integer = has_type.then(|| dotted_name(tokens, "an integer type")).transpose()?;
        let attributes = self.attributes(tokens)?;
        tokens.expect("{")?;
        let body = match keyword {
            "table" => Body::Table(self.fields(tokens)?),
            "struct" => Body::Struct(self.fields(tokens)?),
            "enum" => Body::Enum(integer, self.variants(tokens, false)?),
            _ => Body::Union(integer, self.variants(tokens, true)?),
        };
        self.syntax.declarations.push(Declaration { name, scope, attributes, body });
        Ok(())
    }

    fn fields(&self, tokens: &mut Tokens) -> Result<Vec<Field>> {
        let mut fields = Vec::new();
        while !tokens.skip("}")? {
            let name = name(tokens, "a field or \"}\"")?;
            tokens.expect(":")?;
            let (type_name, repeat) = field_type(tokens)?;
            let default = tokens.skip("=")?.then(|| value(tokens, 0)).transpose()?;
            let attributes = self.attributes(tokens)?;
            tokens.expect(";")?;
            fields.push(Field { name, type_name, repeat, default, attributes });
        }
        Ok(fields)
    }

    fn variants(&self, tokens: &mut Tokens, is_union: bool) -> Result<Vec<Variant>> {
        let mut variants = Vec::new();
        while !tokens.skip("}")? {
            let name = dotted_name(tokens, "a name or \"}\"")?;
            let has_type = is_union && tokens.skip(":")?;
            let type_name = has_type.then(|| dotted_name(tokens, "a type")).transpose()?;
            let value = tokens.skip("=")?.then(|| tokens.take()).transpose()?;
            self.attributes(tokens)?;
            variants.push(Variant { name, type_name, value });
            if !tokens.skip(",")? {
                return tokens.expect("}").map(|()| variants);
            }
        }
        Ok(variants)
    }

    fn service(&mut self, tokens: &mut Tokens, scope: &Scope) -> Result<()> {
        name(tokens, "a name")?;
        self.attributes(tokens)?;
        tokens.expect("{")?;
        while !tokens.skip("}")? {
            name(tokens, "a method or \"}\"")?;
            tokens.expect("(")?;
            self.syntax.messages.push((dotted_name(tokens, "a table")?, scope.clone()));
            tokens.expect(")")?;
            tokens.expect(":")?;
            self.syntax.messages.push((dotted_name(tokens, "a table")?, scope.clone()));
            self.attributes(tokens)?;
            tokens.expect(";")?;
        }
        Ok(())
    }

    fn attributes(&self, tokens: &mut Tokens) -> Result<Attributes> {
        let (mut all, mut has_more) = (Vec::new(), tokens.skip("(")?);
        while has_more {
            let name = tokens.of_kind(&[Kind::Name, Kind::Text], "an attribute")?;
            if !self.attributes.contains(&name.text) {
                let shown = Quoted(&name.text);
                return Err(name.error(format_args!("the attribute {shown} is not declared")));
            }
            all.push((name, tokens.skip(":")?.then(|| value(tokens, 0)).transpose()?));
            has_more = tokens.skip(",")?;
            if !has_more {
                tokens.expect(")")?;
            }
        }
        Ok(Attributes(all))
    }
}

fn name(tokens: &mut Tokens, what: &str) -> Result<Token> {
    short(tokens.of_kind(&[Kind::Name], what)?)
}

fn dotted_name(tokens: &mut Tokens, what: &str) -> Result<Token> {
    let mut whole = name(tokens, what)?;
    while tokens.skip(".")? {
        whole.text.extend([".", &name(tokens, "a name")?.text]);
    }
    short(whole)
}

/// A namespace is a part of many names, so a long one would take far more memory than text.
fn short(name: Token) -> Result<Token> {
    if name.text.len() > MAX_NAME_BYTES {
        return Err(name.error(format_args!("the name has more than {MAX_NAME_BYTES} bytes")));
    }
    Ok(name)
}

fn field_type(tokens: &mut Tokens) -> Result<(Token, Repeat)> {
    if !tokens.skip("[")? {
        return Ok((dotted_name(tokens, "a type")?, Repeat::One));
    }
    let element = dotted_name(tokens, "the name of the elements' type")?;
    let mut repeat = Repeat::Vector;
    if tokens.skip(":")? {
        let len = tokens.take()?;
        let count = u16::try_from(constants::integer(&len)?);
        repeat = Repeat::Array(count.map_err(|_| len.unexpected("a length up to 65535"))?.into());
    }
    tokens.expect("]").map(|()| (element, repeat))
}

/// A default, or the value of an attribute.
fn value(tokens: &mut Tokens, depth: usize) -> Result<Token> {
    let mut value = tokens.take()?;
    match value.kind {
        Kind::Mark if value.text == "[" => tokens.expect("]")?,
        Kind::Mark | Kind::End => return Err(value.unexpected("a value")),
        // After a space, the parenthesis opens the field's attributes.
        Kind::Name if depth < MAX_DEPTH && value.touches(&tokens.next) && tokens.skip("(")? => {
            let argument = constants::real(&self::value(tokens, depth + 1)?)?;
            value.text = constants::call(&value, argument)?;
            value.kind = Kind::Number;
            tokens.expect(")")?;
        }
        _ => {}
    }
    Ok(value)
}
