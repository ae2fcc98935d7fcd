//! Checks that a function is one step of a fold, and reads it.

use syn::{Error, ItemFn, Result, ReturnType};

use super::Microkernel;
use super::options::Options;
use crate::front::signature::{number_type, parameters};
use crate::front::{self, Dialect, Helpers, Param};
use crate::graph::Op;
use crate::graph::lists::{Collect, MapEach};
use crate::schedule::step::{ACC, Fold, SCALAR, VECTOR};

const EXAMPLE: &str = "fn sum(acc: f32, a: f32, b: f32) -> f32 {\n    a.mul_add(b, acc)\n}";

/// The accumulator, and the elements of A and B.
const FOLDED: usize = 3;
/// The runtime's `Parameters` has room for this many.
const MAX_PARAMETERS: usize = 8;

pub fn read(function: &ItemFn, options: Options, helpers: &Helpers) -> Result<Microkernel> {
    let signature = &function.sig;
    let parameters = parameters(signature)?;
    if parameters.len() < FOLDED {
        let message = format!(
            "a microkernel takes the accumulator and one element each of A and B:\n{EXAMPLE}"
        );
        return Err(Error::new(signature.paren_token.span.join(), message));
    }
    if let Some((_, extra)) = parameters.get(FOLDED + MAX_PARAMETERS) {
        let message =
            format!("a microkernel is limited to {MAX_PARAMETERS} parameters after its third");
        return Err(Error::new_spanned(extra, message));
    }
    if let Some((_, extra)) = parameters.get(FOLDED).filter(|_| options.fixed.is_some()) {
        let message = "a kernel of fixed size takes no parameters; remove `m`, `n` and `k`, or make this a constant";
        return Err(Error::new_spanned(extra, message));
    }
    let param = |(name, typed): (_, &syn::PatType)| {
        number_type(&typed.ty).map(|ty| Param::number(name, ty))
    };
    let params = parameters.into_iter().map(param).try_collect_vec()?;
    let types = [ACC, VECTOR, SCALAR].map_each(|at| params[at].ty);

    let acc = types[ACC];
    let message = format!("a microkernel returns its next accumulator; write `-> {acc}`");
    match &signature.output {
        ReturnType::Type(_, ty) if number_type(ty).is_ok_and(|ty| ty == acc) => {}
        ReturnType::Type(_, ty) => return Err(Error::new_spanned(ty, message)),
        ReturnType::Default => return Err(Error::new_spanned(signature, message)),
    }
    if function.block.stmts.is_empty() {
        let message = format!("write one step of the fold here, as in:\n{EXAMPLE}");
        return Err(Error::new_spanned(&function.block, message));
    }

    let mut body = front::parse(&params, &[acc], &function.block, (Dialect::Scalars, helpers))?;
    let next = body.graph.rewrite(body.results[0], |graph, node, _| match node.op {
        Op::Input(at @ FOLDED..) => Some(graph.add(Op::Parameter(at - FOLDED), node.ty, &[])),
        _ => None,
    });
    let is_sum = body.graph.adds_to(next, ACC);
    let identity = match &options.identity {
        Some(expr) => body.constant(expr.clone(), acc),
        None if body.graph.adds_through_casts(next, ACC) => body.graph.bits(acc, 0),
        None => {
            let message = "this step does not add to the accumulator, so its fold needs a first value; \
                           give the attribute one, as in `identity = f32::INFINITY`";
            return Err(Error::new_spanned(function.block.stmts.last(), message));
        }
    };

    let is_reorderable =
        is_sum && options.identity.is_none() && (options.fast_math || acc.is_integer());
    let mut graph = body.graph;
    let exchanged_next = graph.exchange_inputs(next, VECTOR, SCALAR);
    let is_symmetric = types[VECTOR] == types[SCALAR] && {
        // Rounded up or down, `a - b` and `b - a` differ in magnitude too.
        let rounds = graph.contains(&[next], |node| node.op == Op::Sub && node.ty.is_float());
        let may_order = options.fast_math || !rounds;
        let mut graph = graph.clone();
        let mut form = |root| if may_order { graph.order_differences(root) } else { root };
        form(next) == form(exchanged_next)
    };
    let fold = Fold { graph, next, identity, types, fast_math: options.fast_math, is_reorderable };
    let exchanged = (!is_symmetric).then(|| Fold {
        next: exchanged_next,
        types: [acc, types[SCALAR], types[VECTOR]],
        ..fold.clone()
    });
    let folds = [fold].into_iter().chain(exchanged).collect_vec();
    let parameters = params.into_iter().skip(FOLDED).collect_vec();
    Ok(Microkernel { options, folds, parameters, names: body.names, may_panic: body.may_panic })
}
