//! Fits a module's `.version` and `.target` to a compiler, without moving any line.

use std::ops::Range;
use std::str::FromStr;

use super::registers::limit_registers;
use super::text::{Token, code, splice, tokens};
use super::{CudaRelease, Error, Options, PtxVersion, Target};

/// The comments that LLVM and NVCC put around inline assembly.
const INLINE_ASM_MARKERS: [&str; 3] = ["begin inline asm", "end inline asm", "inline asm"];

/// What happens to a source's `.version` and `.target` before it is compiled.
///
/// A source that the compiler refuses under a new header is tried once more under its own, since
/// later versions and targets drop some instructions, such as `shfl` without `.sync`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Header {
    /// Sets the target, and raises the version to the compiler's. A source that declares a later
    /// version than the compiler's is left to fail.
    #[default]
    Raise,
    /// Also lowers the version, for sources that declare more than they use.
    Replace,
    /// Leaves both as they are.
    Keep,
}

/// Sets the `.version` and `.target` of `source`, and strips its inline-asm markers.
///
/// Other target options, such as `debug`, stay, and every line keeps its number and its ending.
/// What `ptxas` would refuse for no good reason goes too: a byte-order mark, a final NUL, and
/// non-ASCII characters in comments, which become `?`.
///
/// ```
/// # use kernel_runtime::gpu::ptx::{Error, PtxVersion, rewrite};
/// let source = "// .target sm_20\n.version 6.4\n.target sm_75, debug";
/// let fitted = rewrite(source, PtxVersion::new(8, 4), "sm_90".parse()?)?;
/// assert_eq!(fitted, "// .target sm_20\n.version 8.4\n.target sm_90, debug");
/// # Ok::<(), Error>(())
/// ```
pub fn rewrite(source: &str, version: PtxVersion, target: Target) -> Result<String, Error> {
    let missing = |directive| Error::MissingDirective { directive };
    declared_version(source).ok_or(missing(".version"))?;
    architectures(source).next().ok_or(missing(".target"))?;
    Ok(edit(source, Some(version), Some(target)))
}

/// Has `compiler` compile `source` as `options` say. If it refuses both the fitted header and the
/// source's own, the error is for the first.
pub(super) fn compile_fitted<T>(
    source: &str,
    options: &Options,
    (release, target): (CudaRelease, Target),
    compiler: impl Fn(&str) -> Result<T, Error>,
) -> Result<T, Error> {
    let source = &limit_registers(source, options.max_registers);
    let fitted = prepare(source, options.header, release, target)?;
    match compiler(&fitted) {
        Err(Error::Compile(refusal)) if refusal.line().is_some() => {
            let lowered = declared_version(source).min(Some(release.ptx_version()?));
            let own = edit(source, lowered.filter(|_| options.header == Header::Replace), None);
            let second_try = (own != fitted).then(|| compiler(&own));
            second_try.and_then(Result::ok).ok_or(Error::Compile(refusal))
        }
        outcome => outcome,
    }
}

/// The text to hand to a compiler. A bad header is left for it to report, with its line.
pub(super) fn prepare(
    source: &str,
    header: Header,
    compiler: CudaRelease,
    target: Target,
) -> Result<String, Error> {
    if let Some(line) = source.trim_end_matches('\0').lines().position(|line| line.contains('\0')) {
        return Err(Error::Nul { line: line + 1 });
    }
    let readable = compiler.ptx_version()?;
    // For a GPU newer than the tables, no version is known to allow its name. The source's own
    // target will do, since a compiler builds it for later GPUs too.
    let target = target.min_ptx_version().map(|_| target);
    Ok(match header {
        Header::Raise => edit(source, declared_version(source).max(Some(readable)), target),
        Header::Replace => edit(source, Some(readable), target),
        Header::Keep => edit(source, None, None),
    })
}

pub(super) fn declared_target(source: &str) -> Option<Target> {
    architectures(source).next()?.text.parse().ok()
}

fn declared_version(source: &str) -> Option<PtxVersion> {
    version_token(source)?.text.parse().ok()
}

fn version_token(source: &str) -> Option<Token<'_>> {
    let operand = code(source).skip_while(|token| token.text != ".version").nth(1);
    operand.filter(|token| PtxVersion::from_str(token.text).is_ok())
}

/// The architecture in each `.target` list.
fn architectures(source: &str) -> impl Iterator<Item = Token<'_>> {
    let (mut in_list, mut previous) = (false, "");
    code(source).filter(move |token| {
        in_list = previous == ".target" || in_list && (token.text == "," || previous == ",");
        previous = token.text;
        in_list && (token.text.starts_with("sm_") || token.text.starts_with("compute_"))
    })
}

fn edit(source: &str, version: Option<PtxVersion>, target: Option<Target>) -> String {
    let source = source.trim_start_matches('\u{feff}').trim_end_matches('\0');
    let comments = tokens(source).filter(Token::is_comment);
    let mut edits: Vec<_> = comments.filter_map(|comment| edit_comment(source, comment)).collect();
    if let Some((token, version)) = version_token(source).zip(version) {
        edits.push((token.span(), version.to_string()));
    }
    if let Some(target) = target {
        edits.extend(architectures(source).map(|token| (token.span(), target.to_string())));
    }
    splice(source, edits)
}

fn edit_comment(source: &str, comment: Token<'_>) -> Option<(Range<usize>, String)> {
    let Range { start, end } = comment.span();
    let words = comment.text.strip_prefix("//").map(str::trim);
    if words.is_some_and(|words| INLINE_ASM_MARKERS.contains(&words)) {
        let indent_start = source[..start].trim_end_matches([' ', '\t']).len();
        return Some((indent_start..end, String::new()));
    }
    (!comment.text.is_ascii())
        .then(|| (start..end, comment.text.replace(|c: char| !c.is_ascii(), "?")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_policy_fits_the_header_to_cuda_12_4() {
        for (header, version, target, expected) in [
            (Header::Raise, "7.0", "sm_90", ".version 8.4 .target sm_90"),
            (Header::Raise, "9.1", "sm_90", ".version 9.1 .target sm_90"),
            (Header::Raise, "7.0", "sm_200", ".version 8.4 .target sm_75"),
            (Header::Raise, "new", "sm_90", ".version new .target sm_90"),
            (Header::Replace, "9.1", "sm_90", ".version 8.4 .target sm_90"),
            (Header::Keep, "7.0", "sm_90", ".version 7.0 .target sm_75"),
        ] {
            let source = format!(".version {version} .target sm_75");
            let fitted = prepare(&source, header, CudaRelease::new(12, 4), target.parse().unwrap());
            assert_eq!(fitted.unwrap(), expected);
        }
    }
}
