//! From declarations to the model: it looks up the types, and gives each field its slot and default.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::constants::{self, bits_of, integer};
use super::meanings;
use super::syntax::{self, Attributes, Body, Declaration, Scope, Syntax, Variant};
use super::tokens::{Kind, Token};
use crate::base::{Quoted, Result};
use crate::bridge::flatbuffer_message::model::{
    Absent, FIRST_SLOT, Field, Model, Object, Repeat, SLOT_LEN, Type, Union,
};
use crate::dtype::DType;

pub(super) fn resolve(syntax: &Syntax) -> Result<Model> {
    let mut types = Types::name(&syntax.declarations)?;
    types.define_enums()?;
    let objects = types.objects.iter().map(|declared| types.object(declared));
    let objects = objects.collect::<Result<_>>()?;
    for (name, scope) in &syntax.messages {
        types.table(name, scope)?;
    }
    // For the root, flatc takes a name without a namespace first.
    let root = syntax.root.as_ref().map(|(name, scope)| {
        let outermost = Scope { namespace: "".into(), position: usize::MAX };
        types.table(name, &outermost).or_else(|_| types.table(name, scope))
    });
    let mut model = Model { objects, root: root.transpose()?, identifier: syntax.identifier };
    for (index, declared) in types.objects.iter().enumerate() {
        model.lay_out(index, 0).map_err(|fault| declared.name.error(fault))?;
    }
    Ok(model)
}

struct Types<'s> {
    declarations: &'s [Declaration],
    by_full_name: BTreeMap<String, &'s Declaration>,
    /// In the order in which they are declared.
    by_own_name: HashMap<&'s str, Vec<&'s Declaration>>,
    /// The tables and structs, in the model's order.
    objects: Vec<&'s Declaration>,
    /// What each declaration stands for, by its position.
    types: HashMap<usize, Type>,
    enums: HashMap<usize, Values<'s>>,
}

/// The values of an enum or a union.
struct Values<'s> {
    by_name: HashMap<&'s str, u64>,
    /// None are listed for bit flags, since any number is a set of those.
    all: Option<HashSet<u64>>,
}

impl Declaration {
    fn full_name(&self) -> String {
        meanings(&self.scope.namespace, &self.name.text).next().unwrap_or_default()
    }
}

impl<'s> Types<'s> {
    fn name(declarations: &'s [Declaration]) -> Result<Self> {
        let (by_full_name, by_own_name, objects, types, enums) = Default::default();
        let mut all = Self { declarations, by_full_name, by_own_name, objects, types, enums };
        for declared in declarations {
            if all.by_full_name.insert(declared.full_name(), declared).is_some() {
                let name = declared.full_name();
                return Err(declared.name.error(format_args!("{name} is declared twice")));
            }
            all.by_own_name.entry(&declared.name.text).or_default().push(declared);
        }
        for declared in all.by_full_name.values() {
            let kind = match declared.body {
                Body::Table(_) => Type::Table(all.objects.len()),
                Body::Struct(_) => Type::Struct(all.objects.len()),
                _ => continue,
            };
            all.types.insert(declared.scope.position, kind);
            all.objects.push(declared);
        }
        Ok(all)
    }

    /// Looks a name up as flatc does: among the earlier enums, the earlier tables, and then the rest.
    fn find(&self, name: &str, scope: &Scope) -> Option<&'s Declaration> {
        let visible = meanings(&scope.namespace, name);
        let visible =
            Vec::from_iter(visible.filter_map(|name| self.by_full_name.get(&name).copied()));
        let is_earlier = |other: &&Declaration| other.scope.position <= scope.position;
        let is_enum = |other: &&Declaration| matches!(other.body, Body::Enum(..) | Body::Union(..));
        let mut earlier = visible.iter().copied().filter(is_earlier);
        // A table that is declared later may be in any namespace.
        let later =
            self.by_own_name.get(name).and_then(|all| all.get(all.partition_point(is_earlier)));
        earlier.clone().find(is_enum).or(earlier.next()).or(later.or(visible.first()).copied())
    }

    /// A type, with its values if it is an enum.
    fn lookup(&self, name: &Token, scope: &Scope) -> Result<(Type, Option<&Values<'s>>)> {
        if let Some(dtype) = constants::number_type(&name.text) {
            return Ok((Type::Number(dtype), None));
        } else if name.text == "string" {
            return Ok((Type::String, None));
        }
        let position = self.find(&name.text, scope).map(|declared| declared.scope.position);
        let found =
            position.and_then(|at| Some((self.types.get(&at)?.clone(), self.enums.get(&at))));
        found.ok_or_else(|| name.error(format_args!("there is no type {}", Quoted(&name.text))))
    }

    fn table(&self, name: &Token, scope: &Scope) -> Result<usize> {
        match self.lookup(name, scope)? {
            (Type::Table(index), _) => Ok(index),
            _ => Err(name.unexpected("a table")),
        }
    }

    fn define_enums(&mut self) -> Result<()> {
        for declared in self.declarations {
            let (kind, values) = match &declared.body {
                Body::Enum(Some(name), variants) => {
                    let dtype = integer_type(name)?;
                    let is_flags = declared.attributes.has("bit_flags");
                    (Type::Number(dtype), Values::of(variants, dtype, is_flags, 0)?)
                }
                Body::Enum(None, _) => return Err(declared.name.error("an enum needs a type")),
                Body::Union(name, variants) => {
                    let tag = name.as_ref().map_or(Ok(DType::U8), integer_type)?;
                    let values = Values::of(variants, tag, false, 1)?;
                    (self.union(tag, variants, &values, &declared.scope)?, values)
                }
                _ => continue,
            };
            self.types.insert(declared.scope.position, kind);
            self.enums.insert(declared.scope.position, values);
        }
        Ok(())
    }

    fn union(&self, tag: DType, all: &[Variant], tags: &Values<'_>, scope: &Scope) -> Result<Type> {
        let mut members = BTreeMap::new();
        for variant in all {
            let name = variant.type_name.as_ref().unwrap_or(&variant.name);
            let value = tags.by_name.get(variant.name.text.as_str()).copied().unwrap_or(0);
            match self.lookup(name, scope)?.0 {
                Type::Number(_) | Type::Union(_) => {
                    return Err(name.unexpected("a table, a struct or a string"));
                }
                _ if value == 0 => return Err(name.error("in a union, 0 stands for no member")),
                kind => members.insert(Union::key(tag, value), kind),
            };
        }
        Ok(Type::Union(Arc::new(Union { tag, members })))
    }

    fn object(&self, declared: &Declaration) -> Result<Object> {
        let (is_struct, written) = match &declared.body {
            Body::Struct(fields) => (true, fields.as_slice()),
            Body::Table(fields) => (false, fields.as_slice()),
            _ => (false, [].as_slice()),
        };
        let has_ids = !is_struct && written.iter().any(|field| field.attributes.has("id"));
        let (mut fields, mut names) = (Vec::new(), HashSet::new());
        for written in written {
            let mut field = self.field(written, &declared.scope, is_struct)?;
            let id = match written.attributes.get("id") {
                Some(id) if has_ids => bits_of(integer(id)?, DType::U16, id)? as usize,
                None if has_ids => {
                    return Err(written.name.error("all fields need an id, or none"));
                }
                _ => fields.len() + usize::from(matches!(field.kind, Type::Union(_))),
            };
            field.offset = FIRST_SLOT + SLOT_LEN * id;
            for field in field.tag(written.attributes.has("deprecated")).into_iter().chain([field])
            {
                if !names.insert(field.name.to_string()) {
                    return Err(written.name.error(format_args!("{} comes twice", field.name)));
                }
                fields.push((field, &written.name));
            }
        }
        fields.sort_by_key(|(field, _)| field.offset);
        for (id, (field, name)) in fields.iter().enumerate().filter(|_| !is_struct) {
            if field.offset != FIRST_SLOT + SLOT_LEN * id {
                return Err(name.error("ids must count up from 0, and a union takes two"));
            } else if field.offset + SLOT_LEN > u16::MAX.into() {
                return Err(name.error("the table has too many fields"));
            }
        }
        let alignment = if is_struct { alignment(&declared.attributes)? } else { 1 };
        let fields = fields.into_iter().map(|(field, _)| field).collect();
        Ok(Object::new(declared.full_name(), is_struct, fields, alignment))
    }

    fn field(&self, written: &syntax::Field, scope: &Scope, is_in_struct: bool) -> Result<Field> {
        let (kind, values) = self.lookup(&written.type_name, scope)?;
        let (mut field, attributes) =
            (Field::new(&written.name.text, kind, written.repeat, 0), &written.attributes);
        let nested = attributes.get("nested_flatbuffer");
        field.nested = nested.map(|name| self.table(name, scope)).transpose()?;
        field.alignment = alignment(attributes)?;
        field.is_key = attributes.has("key");
        if attributes.has("vector64") {
            (field.offset_len, field.length_len) = (8, 8);
        } else if attributes.has("offset64") {
            field.offset_len = 8;
        }
        let is_text = (&field.kind, field.repeat) == (&Type::String, Repeat::One);
        let is_required = attributes.has("required") || (is_text && field.is_key);
        let is_deprecated = attributes.has("deprecated");
        if is_in_struct {
            let default = written.default.as_ref().map(constants::real).transpose()?;
            if is_required || is_deprecated || default.is_some_and(|value| value != 0.0) {
                return Err(written.name.error("a struct always has each field, and no defaults"));
            }
        } else if is_required && !is_deprecated {
            field.absent = Absent::Error;
        } else if !is_deprecated {
            field.absent = self.default(&field, written, values, scope)?;
        }
        field.fault(is_in_struct).map_or(Ok(field), |fault| Err(written.name.error(fault)))
    }

    fn default(
        &self,
        field: &Field,
        written: &syntax::Field,
        values: Option<&Values<'_>>,
        scope: &Scope,
    ) -> Result<Absent> {
        Ok(match (&field.kind, field.repeat, &written.default) {
            (Type::Number(_), Repeat::One, Some(given)) if given.text == "null" => Absent::Nothing,
            (Type::Number(dtype), Repeat::One, Some(given)) if dtype.is_float() => {
                Absent::real(*dtype, constants::real(given)?)
            }
            (Type::Number(dtype), Repeat::One, given) => {
                let bits = given.as_ref().map(|given| self.whole(given, *dtype, values, scope));
                let bits = bits.transpose()?.unwrap_or(0);
                let all = values.and_then(|values| values.all.as_ref());
                if all.is_some_and(|all| !all.is_empty() && !all.contains(&bits)) {
                    return Err(written.name.error("the default is no value of the enum"));
                }
                Absent::number(*dtype, bits)
            }
            (_, _, None) => Absent::Nothing,
            (Type::String, Repeat::One, Some(given)) if given.kind == Kind::Text => {
                Absent::Default(given.text.clone().into())
            }
            (_, Repeat::Vector, Some(given)) if given.kind == Kind::Mark => Absent::EmptyVector,
            (_, _, Some(given)) if given.text == "0" => Absent::Nothing,
            (_, _, Some(given)) => return Err(given.error("the field can't have this default")),
        })
    }

    /// The bits of a number, of a bool, or of some names of an enum.
    fn whole(
        &self,
        given: &Token,
        dtype: DType,
        own: Option<&Values>,
        scope: &Scope,
    ) -> Result<u64> {
        let value_of = |word: &str| match (word.rsplit_once('.'), own) {
            _ if dtype == DType::Bool => word.parse::<bool>().ok().map(u64::from),
            (Some((name, word)), _) => {
                self.enums.get(&self.find(name, scope)?.scope.position)?.by_name.get(word).copied()
            }
            (None, own) => own?.by_name.get(word).copied(),
        };
        if !given.text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
            return bits_of(integer(given)?, dtype, given);
        }
        let bits = given.text.split(' ').try_fold(0, |bits, word| Some(bits | value_of(word)?));
        bits.ok_or_else(|| given.unexpected("a value of the field's type"))
    }
}

impl<'s> Values<'s> {
    /// A variant without a value has one more than the one before it, or else `first`.
    fn of(variants: &'s [Variant], dtype: DType, is_flags: bool, first: i128) -> Result<Self> {
        let (mut by_name, mut all, mut next) = (HashMap::new(), HashSet::new(), first);
        for Variant { name, value, .. } in variants {
            let number = value.as_ref().map_or(Ok(next), integer)?;
            let bits = match is_flags {
                true if (0..64).contains(&number) => bits_of(1 << number, dtype, name)?,
                true => return Err(name.error("there is no such bit")),
                false => bits_of(number, dtype, name)?,
            };
            if by_name.insert(name.text.as_str(), bits).is_some() || !all.insert(bits) {
                return Err(name.error("an earlier one has the same name or value"));
            }
            next = number + 1;
        }
        Ok(Self { by_name, all: (!is_flags).then_some(all) })
    }
}

fn integer_type(name: &Token) -> Result<DType> {
    let dtype = constants::number_type(&name.text).filter(|dtype| dtype.is_integer());
    dtype.ok_or_else(|| name.unexpected("an integer type"))
}

fn alignment(attributes: &Attributes) -> Result<usize> {
    let Some(given) = attributes.get("force_align") else { return Ok(1) };
    constants::alignment(integer(given)?).map_err(|fault| given.error(fault))
}
