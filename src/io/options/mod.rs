//! The one table of options, from which the command, Python and the gateway's query are made.

mod advice;
mod listed;
mod lists;
mod table;
mod values;

pub use listed::Listed;
pub use table::OPTIONS;
pub use values::parse_seconds;

use self::lists::List;
use super::Format;
use super::files::{OpenOptions, SaveOptions};
use crate::base::{
    DecodeOptions, EncodeOptions, Limits, Quoted, Resources, Result, Spelling, error, spell,
};
use crate::bridge::flatbuffer_message::Schema;
use crate::kernels::number::CastMode;
use crate::ops::{Changes, DiffOptions, Join, NameOrNumber};

/// An entry of [`OPTIONS`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Setting {
    /// Its name as the command has it, without the first dashes: `cast-floats`.
    pub name: &'static str,
    /// What it bears on.
    pub group: Group,
    /// What it takes.
    pub kind: Kind,
    /// A word or an example that stands for its value, unless it is a flag.
    pub value_name: &'static str,
    /// One line of help.
    pub help: &'static str,
    /// The values that it offers, if they are few.
    pub choices: fn() -> Vec<&'static str>,
    /// Whether it is about the files themselves, so that a request to a server may not set it.
    pub is_about_files: bool,
    effect: Effect,
}

/// What a [`Setting`] does with what it takes.
#[derive(Clone, Copy, Debug)]
enum Effect {
    Value(fn(&mut Settings, &str) -> Result<()>),
    List(fn(&mut Settings, List<'_>) -> Result<()>),
    Pair(fn(&mut Settings, &str, &str) -> Result<()>),
}

/// What a [`Setting`] bears on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Group {
    /// Which tensors are read, and how.
    Reading,
    /// What an input may ask for, and the threads and the memory that the work may use.
    Limits,
    /// What is done to the tensors.
    Changing,
    /// How they are written.
    Writing,
    /// How they are compared.
    Comparing,
    /// How URLs are reached.
    Connecting,
    /// How a FlatBuffer of the user's own schema is read or written.
    Schema,
}

impl Group {
    /// Whether a call that takes these groups takes this one. A schema goes with reading and with writing.
    pub fn is_among(self, groups: &[Self]) -> bool {
        let has_a_format = groups.contains(&Self::Reading) || groups.contains(&Self::Writing);
        groups.contains(&self) || (self == Self::Schema && has_a_format)
    }
}

/// What a [`Setting`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// `true` or `false`.
    Flag,
    /// One value.
    Value,
    /// One value, whose entries have commas between them.
    List,
    /// A value each time that it is given.
    Repeated,
    /// `KEY=VALUE` each time that it is given.
    Pairs,
    /// As `Pairs`, but a command line takes the two as arguments of their own.
    TwoValues,
}

/// Options that are set by name: from text, or from the lists and pairs of a language.
///
/// ```
/// use tensorwire::options::Settings;
///
/// let mut settings = Settings::new(|name, _| Some(format!("--{name}")));
/// settings.set("select", "weight")?;
/// settings.set("round", "true")?;
/// assert_eq!(settings.check().unwrap_err().to_string(), "--round needs --cast or --cast-floats");
/// settings.set("cast", "bf16")?;
/// let file = settings.open_options().open("samples/model.safetensors")?;
/// assert_eq!(settings.changes().apply(file)?[0].dtype().name(), "bf16");
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Settings {
    spelling: Spelling,
    /// The names of the options that are on.
    given: Vec<&'static str>,
    from: Option<Format>,
    to: Option<Format>,
    limits: Limits,
    resources: Resources,
    decode: DecodeOptions,
    changes: Changes,
    encode: EncodeOptions,
    tolerance: (f64, f64),
    #[cfg(feature = "remote")]
    remote: crate::store::Remote,
    /// A header may hold a secret, and front ends quote a value that `set` refuses. So `check` refuses it instead.
    has_wrong_header: bool,
}

const CONFLICTS: &[[&str; 2]] =
    &[["concat", "stack"], ["dim-names", "drop-dim-names"], ["drop-nulls", "fill-null"]];
/// Each of these options does nothing without one of the others.
const NEEDS: &[(&str, &[&str])] = &[
    ("round", CASTS),
    ("saturate", CASTS),
    ("axis", &["concat", "stack", "unstack", "fuse", "split"]),
    ("only", CHANGES),
    ("except", CHANGES),
];
const CASTS: &[&str] = &["cast", "cast-floats"];
const CHANGES: &[&str] = &[
    "slice",
    "transpose",
    "reshape",
    "cast",
    "cast-floats",
    "dim-names",
    "fill-null",
    "drop-nulls",
];

impl Settings {
    /// The defaults. Messages name options with this spelling.
    pub fn new(spelling: Spelling) -> Self {
        let (given, from, to, limits, decode, changes, encode, tolerance) = Default::default();
        Self {
            spelling,
            given,
            from,
            to,
            limits,
            resources: Resources::new(),
            decode,
            changes,
            encode,
            tolerance,
            #[cfg(feature = "remote")]
            remote: crate::store::Remote::new(),
            has_wrong_header: false,
        }
    }

    /// Starts from other limits than the default ones.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Starts from other resources than the default ones.
    #[must_use]
    pub fn with_resources(self, resources: Resources) -> Self {
        Self { resources, ..self }
    }

    /// The threads and the memory, which the options for reading and writing share.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// Sets an option, or adds to one that can be repeated, from text as it is typed on a command line.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for an unknown name or a wrong value.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let setting = find(name)?;
        match setting.effect {
            Effect::Value(set) => set(self, value)?,
            Effect::List(set) => set(self, List::Text(value))?,
            Effect::Pair(add) => {
                let (key, value) = values::pair(value)?;
                add(self, key, value)?;
            }
        }
        let is_on = setting.kind != Kind::Flag || values::flag(value)?;
        self.note(setting, is_on);
        Ok(())
    }

    /// As [`set`](Self::set), from a list. Each item arrives as it is: a name is never split, trimmed
    /// or taken for a number. An empty list chooses nothing, and never everything.
    ///
    /// # Errors
    ///
    /// The same as there, and for an option that takes no list.
    pub fn set_list(&mut self, name: &str, items: &[NameOrNumber]) -> Result<()> {
        let setting = find(name)?;
        let Effect::List(set) = setting.effect else {
            return Err(error!(InvalidArgument, "{} takes no list", self.spelled(name)));
        };
        set(self, List::Items(items))?;
        self.note(setting, true);
        Ok(())
    }

    /// As [`set`](Self::set), for one key of an option that takes pairs. Both arrive as they are.
    ///
    /// # Errors
    ///
    /// The same as there, and for an option that takes no pairs.
    pub fn set_pair(&mut self, name: &str, key: &str, value: &str) -> Result<()> {
        let setting = find(name)?;
        let Effect::Pair(add) = setting.effect else {
            return Err(error!(InvalidArgument, "{} takes no pairs", self.spelled(name)));
        };
        add(self, key, value)?;
        self.note(setting, true);
        Ok(())
    }

    /// Sets the option `schema` to one that is parsed already.
    pub fn set_schema(&mut self, schema: &Schema) {
        self.decode = std::mem::take(&mut self.decode).schema(schema);
        self.encode = std::mem::take(&mut self.encode).schema(schema);
    }

    /// Checks the options against one another, once all are set.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if one lacks or excludes another.
    pub fn check(&self) -> Result<()> {
        let lone = NEEDS
            .iter()
            .find(|(name, others)| self.has(name) && !others.iter().any(|other| self.has(other)));
        let template = match (lone, CONFLICTS.iter().find(|[a, b]| self.has(a) && self.has(b))) {
            (Some((name, others)), _) => format!("{{{name}}} needs {{{}}}", others.join("} or {")),
            (_, Some([a, b])) => format!("{{{a}}} can't be used with {{{b}}}"),
            _ if self.has_wrong_header => "{header} takes NAME: VALUE, as one argument".into(),
            _ => return Ok(()),
        };
        Err(error!(InvalidArgument, "{}", spell(&template, self.spelling).unwrap_or(template)))
    }

    /// As [`check`](Self::check), for a call that heeds only these groups and the limits.
    ///
    /// # Errors
    ///
    /// The same as there, and for an option of another group.
    pub fn check_for(&self, groups: &[Group]) -> Result<()> {
        let is_heeded = |group: Group| group == Group::Limits || group.is_among(groups);
        match OPTIONS.iter().find(|setting| self.has(setting.name) && !is_heeded(setting.group)) {
            Some(Setting { name, .. }) => {
                Err(error!(InvalidArgument, "{} has no meaning in this call", self.spelled(name)))
            }
            None => self.check(),
        }
    }

    /// The format that `to` states.
    pub fn output_format(&self) -> Option<Format> {
        self.to
    }

    /// The options for decoding bytes.
    pub fn decode_options(&self) -> DecodeOptions {
        let (only, except) = (self.changes.only.clone(), self.changes.except.clone());
        DecodeOptions { only, except, limits: self.limits, ..self.decode.clone() }
            .resources(&self.resources)
    }

    /// The options for opening files.
    pub fn open_options(&self) -> OpenOptions {
        let mut options =
            OpenOptions::new().decode(self.decode_options()).follow_links(self.has("follow-links"));
        options.format = self.from;
        #[cfg(feature = "remote")]
        let options = options.remote(self.remote());
        options
    }

    /// What is to be done to the tensors.
    pub fn changes(&self) -> Changes {
        let mode = match (self.has("saturate"), self.has("round")) {
            (true, _) => CastMode::Saturate,
            (_, true) => CastMode::Round,
            _ => CastMode::Exact,
        };
        let mut changes = self.changes.clone().cast_mode(mode);
        if self.has("stack") {
            changes = changes.join(Join::Stack);
        } else if self.has("concat") {
            changes = changes.join(Join::Concat);
        }
        changes.drop_dim_names(self.has("drop-dim-names")).unstack(self.has("unstack"))
    }

    /// The options for encoding to bytes.
    pub fn encode_options(&self) -> EncodeOptions {
        EncodeOptions { limits: self.limits, max_shard_size: None, ..self.encode.clone() }
            .resources(&self.resources)
    }

    /// The options for saving files.
    pub fn save_options(&self) -> SaveOptions {
        let mut options = SaveOptions::new().encode(self.encode_options());
        options = options.sync(self.has("sync")).overwrite(self.has("overwrite"));
        options.format = self.to;
        options.max_shard_size = self.encode.max_shard_size;
        #[cfg(feature = "remote")]
        let options = options.remote(self.remote());
        options
    }

    /// The options for comparing.
    pub fn diff_options(&self) -> DiffOptions {
        let options = DiffOptions::new()
            .ignore_dim_names(self.has("ignore-dim-names"))
            .compare_metadata(self.has("compare-metadata"))
            .all(self.has("all"));
        let (absolute, relative) = self.tolerance;
        if self.has("atol") || self.has("rtol") {
            options.tolerance(absolute, relative)
        } else {
            options
        }
    }

    /// How URLs are reached.
    #[cfg(feature = "remote")]
    pub fn remote(&self) -> crate::store::Remote {
        self.remote.clone().anonymous(self.has("anonymous"))
    }

    #[cfg(feature = "remote")]
    fn add_headers(&mut self, headers: List<'_>) -> Result<()> {
        for text in headers.texts() {
            match text.split_once(':') {
                Some((name, value)) if !name.is_empty() && !value.trim().is_empty() => {
                    put(&mut self.remote, |remote| remote.header(name, value))?;
                }
                _ => self.has_wrong_header = true,
            }
        }
        Ok(())
    }

    #[cfg(feature = "remote")]
    fn set_absent_status(&mut self, text: &str) -> Result<()> {
        match text.trim() {
            status @ ("403" | "404") => {
                put(&mut self.remote, |remote| remote.forbidden_is_absent(status == "403"))
            }
            _ => Err(values::wrong(text, "403 or 404")),
        }
    }

    #[cfg(feature = "remote")]
    fn set_read_timeout(&mut self, text: &str) -> Result<()> {
        let timeout = parse_seconds(text)?;
        put(&mut self.remote, |remote| remote.read_timeout(timeout))
    }

    fn set_size_prefixed(&mut self, is_on: bool) {
        (self.decode.message.is_size_prefixed, self.encode.message.is_size_prefixed) =
            (is_on, is_on);
    }

    fn note(&mut self, setting: &Setting, is_on: bool) {
        self.given.retain(|given| *given != setting.name);
        if is_on {
            self.given.push(setting.name);
        }
    }

    fn spelled(&self, name: &str) -> String {
        (self.spelling)(name, None).unwrap_or_else(|| name.into())
    }

    fn has(&self, name: &str) -> bool {
        self.given.contains(&name)
    }

    fn change(&mut self, change: impl FnOnce(Changes) -> Changes) -> Result<()> {
        put(&mut self.changes, change)
    }
}

fn find(name: &str) -> Result<&'static Setting> {
    let setting = OPTIONS.iter().find(|setting| setting.name == name);
    setting.ok_or_else(|| error!(InvalidArgument, "there is no option {}", Quoted(name)))
}

/// Calls a builder's method in place.
fn put<B: Default>(builder: &mut B, method: impl FnOnce(B) -> B) -> Result<()> {
    *builder = method(std::mem::take(builder));
    Ok(())
}
