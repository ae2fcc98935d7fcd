//! GPU targets, and the lowest PTX version that may name each.

use std::fmt;
use std::str::FromStr;

use super::{Error, PtxVersion};
use crate::gpu::backends::Cuda;
use crate::gpu::backends::cuda::driver::{DEVICE_CAPABILITY_MAJOR, DEVICE_CAPABILITY_MINOR};

/// A GPU architecture, such as `sm_80`, `sm_90a` or `sm_100f`. Parse one from its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    number: u32,
    features: Features,
}

/// Which GPUs the instructions allowed by a target run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Features {
    /// This and every later one.
    Portable,
    /// This and later ones of the same major number: the suffix `f`.
    Family,
    /// This one alone: the suffix `a`.
    Specific,
}

impl Target {
    /// The target of a CUDA device, without a suffix.
    pub fn of_device(device: usize) -> Result<Self, Error> {
        let cuda = Cuda::pool()?.backend();
        let major = cuda.attribute(device, DEVICE_CAPABILITY_MAJOR)?;
        let minor = cuda.attribute(device, DEVICE_CAPABILITY_MINOR)?;
        Ok(Self { number: 10 * major + minor, features: Features::Portable })
    }

    /// The lowest PTX version in which `ptxas` accepts this target, if this crate knows it.
    pub fn min_ptx_version(self) -> Option<PtxVersion> {
        use Features::{Family, Portable, Specific};
        let (major, minor) = match (self.number, self.features) {
            (30, Portable) => (3, 0),
            (35, Portable) => (3, 1),
            (32 | 50, Portable) => (4, 0),
            (37 | 52, Portable) => (4, 1),
            (53, Portable) => (4, 2),
            (60..=62, Portable) => (5, 0),
            (70, Portable) => (5, 1),
            (72, Portable) => (6, 1),
            (75, Portable) => (6, 3),
            (80, Portable) => (7, 0),
            (86, Portable) => (7, 1),
            (88, Portable) => (7, 3),
            (87, Portable) => (7, 4),
            (89 | 90, Portable) => (7, 8),
            (90, Specific) => (8, 0),
            (100 | 101, Portable | Specific) => (8, 6),
            (120, Portable | Specific) => (8, 7),
            (100 | 101 | 120, Family) | (103 | 121, _) => (8, 8),
            (110, _) => (9, 0),
            (107, _) => (9, 4),
            _ => return None,
        };
        Some(PtxVersion::new(major, minor))
    }

    /// This device's target, with the suffix of a source's own target if the device honours it.
    pub(super) fn with_features_of(self, declared: Self) -> Self {
        let honoured = match declared.features {
            Features::Family => {
                declared.number / 10 == self.number / 10 && declared.number <= self.number
            }
            _ => declared.number == self.number,
        };
        if honoured { Self { features: declared.features, ..self } } else { self }
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let name = text.strip_prefix("sm_")?;
            let (digits, suffix) =
                name.split_at(name.bytes().take_while(u8::is_ascii_digit).count());
            let features = match suffix {
                "" => Features::Portable,
                "f" => Features::Family,
                "a" => Features::Specific,
                _ => return None,
            };
            Some(Self { number: digits.parse().ok()?, features })
        };
        let expected = "a target such as sm_80, sm_90a or sm_100f";
        parse().ok_or_else(|| Error::Malformed { text: text.to_owned(), expected })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.features {
            Features::Portable => "",
            Features::Family => "f",
            Features::Specific => "a",
        };
        write!(f, "sm_{}{suffix}", self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::Target;

    #[test]
    fn a_suffix_is_kept_only_where_the_device_honours_it() {
        for [device, declared, expected] in [
            ["sm_90", "sm_75", "sm_90"],
            ["sm_90", "sm_90a", "sm_90a"],
            ["sm_100", "sm_90a", "sm_100"],
            ["sm_103", "sm_100a", "sm_103"],
            ["sm_103", "sm_100f", "sm_103f"],
            ["sm_100", "sm_103f", "sm_100"],
            ["sm_120", "sm_100f", "sm_120"],
        ] {
            let chosen =
                device.parse::<Target>().unwrap().with_features_of(declared.parse().unwrap());
            assert_eq!(chosen.to_string(), expected);
        }
    }
}
