//! Messages for one call of a front end, which takes only some of the options.

use super::{Group, OPTIONS, Setting};
use crate::base::{Error, ErrorKind, Remedy, Spelling, Warning, WarningKind, spell};

impl Error {
    /// As [`spelled`](Self::spelled), for a call that takes only some options. Its advice names
    /// no other, unless it is one for opening an input whose elements the call has read.
    #[doc(hidden)]
    pub fn spelled_for(&self, spelling: Spelling, takes: impl Fn(&Setting) -> bool) -> String {
        let reason = self.reason();
        let whole = self.spelled(as_placeholder);
        let template = whole.strip_prefix(&format!("{reason}; ")).unwrap_or_default();
        let is_of_input = |setting: &Setting| match setting.group {
            // Tensors that are too many for a format needn't have come from an input.
            Group::Reading => {
                (self.remedy(), self.kind()) != (Some(Remedy::Select), ErrorKind::WouldLoseData)
            }
            Group::Limits | Group::Connecting => self.has_file(),
            _ => false,
        };
        if let Some(advice) = advice(template, spelling, takes) {
            format!("{reason}; {advice}")
        } else if let Some(advice) = advice(template, spelling, is_of_input) {
            format!("{reason}; when you open the input, {advice}")
        } else {
            reason
        }
    }
}

impl Warning {
    /// As [`spelled`](Self::spelled), for a call that takes only some options.
    #[doc(hidden)]
    pub fn spelled_for(&self, spelling: Spelling, takes: impl Fn(&Setting) -> bool) -> String {
        // The others name the format's own options, or those of whoever reads the output.
        if self.kind() != WarningKind::NameRepeated {
            return self.spelled(spelling);
        }
        let template = Remedy::ChooseDuplicates.spelled(as_placeholder).unwrap_or_default();
        match advice(&template, spelling, takes) {
            Some(advice) => format!("{self}; {advice}"),
            None => self.to_string(),
        }
    }
}

/// Leaves a template for [`spell`] as it is.
fn as_placeholder(name: &str, value: Option<&str>) -> Option<String> {
    Some(match value {
        Some(value) => format!("{{{name} {value}}}"),
        None => format!("{{{name}}}"),
    })
}

/// Spells out a remedy's template, without the alternatives that need an option which the call doesn't offer.
fn advice(template: &str, spelling: Spelling, offers: impl Fn(&Setting) -> bool) -> Option<String> {
    let is_offered = |placeholder: &str| {
        let name = placeholder.split([' ', '}']).next();
        OPTIONS.iter().any(|setting| Some(setting.name) == name && offers(setting))
    };
    let ways = template.split(", or ").filter(|way| way.split('{').skip(1).all(is_offered));
    let ways: Vec<String> = ways.filter_map(|way| spell(way, spelling)).collect();
    Some(ways.join(", or ")).filter(|advice| !advice.is_empty())
}
