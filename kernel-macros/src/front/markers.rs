//! The attributes on a parameter, which say where its value comes from and how it is stored.

use syn::{Attribute, Error, Ident, Meta, Result, Type};

use super::signature::scalar_type;
use super::{closest, one_of};
use crate::graph::Ty;
use crate::graph::lists::Collect;

/// The one of `kinds` that the parameter is marked as, if any, and its marker.
pub fn kind<'a, K: Copy>(
    markers: impl IntoIterator<Item = &'a Attribute>,
    kinds: &[(&str, K)],
    others: &[&str],
) -> Result<Option<(K, &'a Attribute)>> {
    let mut markers = markers.into_iter().filter(|it| !others.iter().any(|name| is(it, name)));
    let Some(marker) = markers.next() else { return Ok(None) };
    let Some(&(_, kind)) = kinds.iter().find(|(name, _)| is(marker, name)) else {
        let word = marker.path().get_ident().map(Ident::to_string).unwrap_or_default();
        let names = || kinds.iter().map(|it| it.0).chain(others.iter().copied());
        let written = |name| format!("#[{name}{}]", if name == "stored" { "(f16)" } else { "" });
        let advice = match closest(&word, names()) {
            Some(near) => format!("did you mean `{}`?", written(near)),
            None => {
                let all = names().map(written).collect_vec();
                format!("use {}", one_of(all.iter().map(String::as_str)))
            }
        };
        return Err(Error::new_spanned(marker, format!("unknown kind of parameter; {advice}")));
    };
    match markers.next() {
        Some(second) => Err(Error::new_spanned(second, "a parameter is of one kind; remove this")),
        None if matches!(marker.meta, Meta::Path(_)) => Ok(Some((kind, marker))),
        None => Err(Error::new_spanned(marker, "this takes no arguments")),
    }
}

/// The type in `#[stored(..)]`, and that marker.
pub fn stored(markers: &[Attribute]) -> Result<Option<(Ty, &Attribute)>> {
    let mut markers = markers.iter().filter(|marker| is(marker, "stored"));
    let Some(marker) = markers.next() else { return Ok(None) };
    if let Some(second) = markers.next() {
        return Err(Error::new_spanned(second, "a parameter is stored in one type; remove this"));
    }
    match marker.parse_args::<Type>().and_then(|ty| scalar_type(&ty)) {
        Ok(ty @ (Ty::F32 | Ty::F16 | Ty::Bf16 | Ty::I8 | Ty::U8)) => Ok(Some((ty, marker))),
        _ => {
            let message =
                "write `#[stored(f16)]`, `#[stored(bf16)]`, `#[stored(i8)]` or `#[stored(u8)]`";
            Err(Error::new_spanned(marker, message))
        }
    }
}

fn is(marker: &Attribute, name: &str) -> bool {
    marker.path().is_ident(name)
}
