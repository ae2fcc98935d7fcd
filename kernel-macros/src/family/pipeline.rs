//! From an annotated function to its expansion, for any [`Family`].

use proc_macro2::{Ident, TokenStream};
use syn::{Attribute, Error, FnArg, ItemFn, Meta, Result};

use super::{Attributes, Family, Obstacle};
use crate::expand::{self, Routines, Variant};
use crate::graph::lists::Collect;
use crate::invocation::Invocation;
use crate::ir::Pool;
use crate::legalize::Unsupported;
use crate::target::{Isa, Target};

/// In all the routines of one kernel. rustc takes about 200 bytes for each.
const MAX_OPERATIONS: usize = 20_000_000;

pub fn expand<F: Family>(mut call: Invocation) -> TokenStream {
    let mut function = call.function.clone();
    let is_ours =
        |attr: &mut Attribute| attr.path().segments.last().is_some_and(|s| s.ident == F::NAME);
    let stacked = function.attrs.extract_if(.., is_ours).collect_vec();
    let markers = if F::MARKS_PARAMETERS { take_markers(&mut function) } else { Vec::new() };
    let given = match stacked.first().zip(F::IF_STACKED) {
        Some((again, message)) => Err(Error::new_spanned(again, message)),
        None => call.arguments.clone().and_then(|first| {
            let uses = [first].into_iter().chain(stacked.iter().map(list));
            Attributes::parse(uses.collect_vec(), F::KEYS)
        }),
    };
    let expansion = given.and_then(|mut given| {
        given.helpers = std::mem::take(&mut call.helpers);
        compile::<F>(&function, &markers, &given)
            .or_else(|error| call.fetch(F::NAME, &given).ok_or(error))
    });
    expansion.unwrap_or_else(|error| expand::failure(function, &error, F::MEMBERS))
}

/// The whole compiler, in order.
pub(super) fn compile<F: Family>(
    function: &ItemFn,
    markers: &[Vec<Attribute>],
    given: &Attributes,
) -> Result<TokenStream> {
    let (name, kernel) = (&function.sig.ident, F::read(function, markers, given)?);

    let mut targets = Vec::new();
    for plain in Isa::ALL.into_iter().filter(|&isa| given.includes(isa)).filter_map(Isa::target) {
        match legalize(&kernel, plain) {
            Ok(legal) => targets.extend(legal),
            Err(lack) => judge(Obstacle::Operation(lack), plain.isa, name, given)?,
        }
    }
    check_size(kernel.operations(&targets), name, F::IF_TOO_LARGE)?;

    let (mut variants, mut pool) = (Vec::<Variant>::new(), Pool::default());
    for (target, legal) in targets {
        let has_same_sizes =
            |higher: &&Variant| given.tuning(higher.isa()) == given.tuning(target.isa);
        if let Some(same) =
            variants.last().filter(has_same_sizes).and_then(|it| it.for_tier(target))
        {
            variants.push(same);
            continue;
        }
        let mut routines = Routines::new(name, target, &mut pool);
        match kernel.compile(legal, &mut routines) {
            Ok(fields) => variants.push(routines.finish(fields)),
            Err(obstacle) => judge(obstacle, target.isa, name, given)?,
        }
    }

    let table = kernel.table(function, given.wants_ptx)?;
    let table = table.expand(name, kernel.names(), &variants, &pool, given.is_inline);
    Ok(expand::success(function, given.krate.as_ref(), &kernel.names().types, table))
}

/// The body for each set of a tier's extensions that changes it, the largest first, and then for
/// the plain tier.
pub(super) fn legalize<F: Family>(
    kernel: &F,
    plain: Target,
) -> std::result::Result<Vec<(Target, F::Legal)>, Unsupported> {
    let (mut legal, all) = (vec![(plain, kernel.legalize(plain)?)], plain.isa.extensions());
    if all == plain.extensions
        || kernel.legalize(Target { extensions: all, ..plain })? == legal[0].1
    {
        return Ok(legal);
    }
    for target in all.subsets().skip(1).map(|extensions| Target { extensions, ..plain }) {
        let body = kernel.legalize(target)?;
        if legal.iter().all(|(_, plainer)| *plainer != body) {
            legal.insert(0, (target, body));
        }
    }
    Ok(legal)
}

/// Succeeds if the kernel may do without the variant.
fn judge(obstacle: Obstacle, isa: Isa, function: &Ident, given: &Attributes) -> Result<()> {
    Err(match (obstacle, given.naming(isa)) {
        (Obstacle::Operation(_), None) => return Ok(()),
        (Obstacle::Operation(lack), Some((_, tokens))) => {
            Error::new_spanned(tokens, format!("{}; leave this ISA out", lack.explain(isa)))
        }
        (Obstacle::Frame(shortage), _) => {
            let message = format!(
                "this body would keep {} values on the stack at once, and the limit is {}; \
                 use each value soon after it is computed",
                shortage.needed, shortage.available
            );
            Error::new_spanned(function, message)
        }
        (Obstacle::Refused(error), _) => error,
    })
}

/// Refuses a kernel that would exhaust rustc's memory. `front` limits it as it is written.
fn check_size(operations: usize, function: &Ident, advice: &str) -> Result<()> {
    if operations <= MAX_OPERATIONS {
        return Ok(());
    }
    let message = format!(
        "this kernel unrolls to {operations} operations, and the limit is {MAX_OPERATIONS}; \
         {advice}, or list fewer ISAs"
    );
    Err(Error::new_spanned(function, message))
}

fn list(attribute: &Attribute) -> TokenStream {
    if let Meta::List(list) = &attribute.meta { list.tokens.clone() } else { TokenStream::new() }
}

/// Removes and returns each parameter's attributes, other than lint levels.
pub(super) fn take_markers(function: &mut ItemFn) -> Vec<Vec<Attribute>> {
    let is_marker = |attr: &mut Attribute| {
        !["allow", "expect", "warn", "deny", "forbid"].iter().any(|lint| attr.path().is_ident(lint))
    };
    let take = |input: &mut FnArg| match input {
        FnArg::Typed(typed) => typed.attrs.extract_if(.., is_marker).collect_vec(),
        FnArg::Receiver(_) => Vec::new(),
    };
    function.sig.inputs.iter_mut().map(take).collect_vec()
}
