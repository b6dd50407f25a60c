//! The library's table of options, as flags.

use std::ffi::OsStr;
use std::path::Path;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint};
use tensorwire::OpenOptions;
use tensorwire::options::{Group, Kind, OPTIONS, Setting, Settings};

use crate::report::WrongCall;

pub fn as_flag(name: &str, value: Option<&str>) -> Option<String> {
    Some(value.map_or_else(|| format!("--{name}"), |value| format!("--{name} {value}")))
}

/// The flags of these groups, after those for reading and before the limits.
pub fn flags(groups: &[Group]) -> impl Iterator<Item = Arg> {
    let groups =
        [&[Group::Reading], groups, &[Group::Schema, Group::Connecting, Group::Limits]].concat();
    groups
        .into_iter()
        .flat_map(|group| OPTIONS.iter().filter(move |setting| setting.group == group))
        .map(flag)
}

fn flag(setting: &'static Setting) -> Arg {
    let heading = match setting.group {
        Group::Schema => "Your own FlatBuffers".into(),
        Group::Changing => "Changing tensors, in this order".into(),
        group => format!("{group:?}"),
    };
    let arg = Arg::new(setting.name).long(setting.name).help(setting.help).help_heading(heading);
    let action = match setting.kind {
        Kind::Flag => return arg.action(ArgAction::SetTrue),
        Kind::Repeated | Kind::Pairs => ArgAction::Append,
        Kind::TwoValues => {
            return arg
                .action(ArgAction::Append)
                .value_names(setting.value_name.split(' '))
                .allow_hyphen_values(true);
        }
        // Checking it would read the file twice, which a pipe doesn't allow.
        _ if setting.name == "schema" => {
            return arg.value_name(setting.value_name).value_hint(ValueHint::FilePath);
        }
        _ => ArgAction::Set,
    };
    let arg = arg.action(action).value_name(setting.value_name).value_parser(Checked(setting));
    arg.allow_hyphen_values(
        matches!(setting.kind, Kind::List | Kind::Pairs)
            || ["VALUE", "[GLOB=]AXIS"].contains(&setting.value_name),
    )
    .allow_negative_numbers(true)
}

/// Lets the library judge a value while clap parses, and offers its choices to completion.
#[derive(Clone)]
struct Checked(&'static Setting);

impl TypedValueParser for Checked {
    type Value = String;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<String, clap::Error> {
        let name = self.0.name;
        let check =
            move |text: &str| Settings::new(as_flag).set(name, text).map(|()| text.to_owned());
        check.parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let choices = Some((self.0.choices)()).filter(|choices| !choices.is_empty())?;
        Some(Box::new(choices.into_iter().map(PossibleValue::new)))
    }
}

/// What the flags of a subcommand say.
pub fn settings(matches: &ArgMatches) -> Result<Settings, WrongCall> {
    let mut settings =
        Settings::new(as_flag).with_resources(tensorwire::Resources::new().all_processors());
    let mut given = OPTIONS.iter().filter(|setting| matches.ids().any(|id| id == setting.name));
    let set = given.try_for_each(|Setting { name, kind, .. }| {
        let values: Vec<_> =
            matches.get_raw(name).into_iter().flatten().map(OsStr::to_string_lossy).collect();
        match kind {
            Kind::TwoValues => values
                .as_chunks()
                .0
                .iter()
                .try_for_each(|[first, second]| settings.set_pair(name, first, second)),
            _ => values.iter().try_for_each(|value| settings.set(name, value)),
        }
    });
    set.and_then(|()| settings.check()).map_err(|error| WrongCall(error.to_string()))?;
    Ok(settings)
}

pub fn open_options(
    settings: &Settings,
    inputs: &[impl AsRef<Path>],
) -> Result<OpenOptions, WrongCall> {
    if inputs.iter().filter(|path| path.as_ref() == Path::new("-")).count() > 1 {
        return Err(WrongCall("standard input can be read only once".into()));
    }
    Ok(settings.open_options().dash_is_stdin(true))
}
