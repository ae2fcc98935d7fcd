//! The environment variables, read once, at first use.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `KERNELS_NUM_THREADS`, or else `GLAR_NUM_THREADS` | The default for `.threads(n)` |
//! | `KERNELS_ISA` | The highest ISA to select: `avx512`, `avx2`, `avx`, `neon` or `portable` |
//!
//! A bad value is ignored, and [`ignored`] reports it. An empty one counts as unset.

use std::ffi::OsString;
use std::fmt;

use once_cell::sync::Lazy;

use crate::cpu::TIERS;

/// A variable whose value was ignored. Its `Display` says why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ignored {
    variable: &'static str,
    value: String,
    expected: String,
}

impl Ignored {
    /// The variable's name.
    pub fn variable(&self) -> &'static str {
        self.variable
    }
}

impl fmt::Display for Ignored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={:?} is ignored: it must be {}", self.variable, self.value, self.expected)
    }
}

#[derive(Debug, Default)]
struct Settings {
    threads: Option<usize>,
    isa: Option<&'static str>,
    ignored: Vec<Ignored>,
}

static SETTINGS: Lazy<Settings> = Lazy::new(|| Settings::read(|name| std::env::var_os(name)));

/// The default limit on threads, if a variable sets one.
pub fn threads() -> Option<usize> {
    SETTINGS.threads
}

/// The highest ISA that may be selected, if `KERNELS_ISA` sets one.
pub fn isa() -> Option<&'static str> {
    SETTINGS.isa
}

/// The variables that have bad values.
pub fn ignored() -> &'static [Ignored] {
    &SETTINGS.ignored
}

impl Settings {
    fn read(lookup: impl Fn(&str) -> Option<OsString>) -> Self {
        let mut settings = Settings::default();
        let text = |name| {
            let value = lookup(name)?.to_string_lossy().trim().to_owned();
            (!value.is_empty()).then_some(value)
        };
        for variable in ["KERNELS_NUM_THREADS", "GLAR_NUM_THREADS"] {
            let Some(value) = text(variable) else { continue };
            match value.parse() {
                Ok(count @ 1..) => settings.threads = settings.threads.or(Some(count)),
                _ => {
                    let expected = "a whole number, at least 1".into();
                    settings.ignored.push(Ignored { variable, value, expected });
                }
            }
        }
        let variable = "KERNELS_ISA";
        if let Some(value) = text(variable) {
            settings.isa = TIERS.iter().copied().find(|tier| tier.eq_ignore_ascii_case(&value));
            if settings.isa.is_none() {
                let expected = format!("one of {}", TIERS.join(", "));
                settings.ignored.push(Ignored { variable, value, expected });
            }
        }
        settings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Settings {
        Settings::read(|name| Some(variables.iter().find(|pair| pair.0 == name)?.1.into()))
    }

    #[test]
    fn our_own_variable_wins() {
        let both = read(&[("GLAR_NUM_THREADS", "5"), ("KERNELS_NUM_THREADS", " 3 ")]);
        assert_eq!((both.threads, both.ignored.len()), (Some(3), 0));
    }

    #[test]
    fn bad_values_are_reported_and_ignored() {
        for bad in ["0", "-1", "two", "1.5", "99999999999999999999999"] {
            let settings = read(&[
                ("KERNELS_NUM_THREADS", bad),
                ("GLAR_NUM_THREADS", "5"),
                ("KERNELS_ISA", bad),
            ]);
            assert_eq!((settings.threads, settings.isa), (Some(5), None));
            assert_eq!(settings.ignored.len(), 2);
            assert!(settings.ignored.iter().all(|ignored| ignored.to_string().contains(bad)));
        }
    }
}
