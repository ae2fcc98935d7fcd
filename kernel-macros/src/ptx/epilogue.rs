//! The two `.func`s through which a product reads and writes C.
//!
//! A product's module has a plain pair. An epilogue's module has its own, with the same
//! signatures, so that loading can exchange them as text. Every parameter is a 64-bit register.
//!
//! | Function | Does |
//! |---|---|
//! | `read_c(address)` | Returns an element of C, as an accumulator |
//! | `write_c(sum, address, row, column, operands..)` | Stores what becomes of a finished sum |
//!
//! The operands are the epilogue's arguments in order: a scalar's bits, a vector's address, or a
//! matrix's address and its strides in bytes.

use super::cast::cast;
use super::code::{Code, list};
use super::module::{HEADER, Module};
use super::reg::{Class, Reg};
use super::scalar::{Values, from_word, literal};
use crate::graph::lists::Collect;
use crate::graph::{Graph, Id, Op, Ty};
use crate::schedule::elementwise::{Origin, Parameter};

pub(super) const OPERAND_WORDS: usize = 24;

/// One element of C.
#[derive(Clone, Copy)]
pub struct Element<'c> {
    pub address: Reg<'c>,
    pub row: Reg<'c>,
    pub column: Reg<'c>,
}

pub fn operand_names() -> impl Iterator<Item = String> {
    (0..OPERAND_WORDS).map(|at| format!("operand{at}"))
}

pub fn module(parameters: &[Parameter], graph: &Graph, result: Id) -> Result<Module, String> {
    let words = |parameter: &Parameter| match parameter.origin {
        Origin::Sum | Origin::Output | Origin::RowIndex | Origin::ColIndex | Origin::BatchIndex => {
            0
        }
        Origin::Scalar | Origin::PerRow | Origin::PerCol => 1,
        Origin::PerElement => 3,
    };
    match parameters.iter().map(words).sum() {
        ..=OPERAND_WORDS => {
            let functions = functions(parameters, graph, result);
            Ok(Module { text: format!("{HEADER}\n{functions}"), ..Module::default() })
        }
        needed => Err(format!(
            "these parameters take {needed} words, three for each `#[per_element]`, \
             and ptx passes {OPERAND_WORDS}"
        )),
    }
}

/// The functions for a C of the accumulator's type, with no epilogue.
pub fn identity(ty: Ty) -> String {
    let mut graph = Graph::default();
    let sum = graph.add(Op::Input(0), ty, &[]);
    functions(&[Parameter { ty, origin: Origin::Sum }], &graph, sum)
}

fn functions(parameters: &[Parameter], graph: &Graph, result: Id) -> String {
    read_c(graph[result].ty, parameters[0].ty) + "\n" + &write_c(parameters, graph, result)
}

fn read_c(output: Ty, accumulator: Ty) -> String {
    let code = Code::default();
    let previous = code.argument("address").global().load(output);
    code.emit("mov.b64", &[&"value", &cast(previous, output, accumulator).wide()]);
    code.finish_func("(.reg .b64 value) read_c")
}

fn write_c(parameters: &[Parameter], graph: &Graph, result: Id) -> String {
    let code = &Code::default();
    let [sum, address, row, column] =
        ["sum", "address", "row", "column"].map(|name| code.argument(name));
    let mut operands = operand_names().map(|name| code.argument(&name)).collect_vec().into_iter();
    let mut operand = || operands.next().expect("the words were counted");

    let mut values = Values::new(code, graph);
    for (at, &Parameter { ty, origin, .. }) in parameters.iter().enumerate() {
        let value = match origin {
            Origin::Sum => from_word(sum, ty),
            Origin::Scalar => from_word(operand(), ty),
            Origin::PerRow => (operand() + row * ty.bytes()).global().load(ty),
            Origin::PerCol => (operand() + column * ty.bytes()).global().load(ty),
            Origin::PerElement => {
                (operand() + row * operand() + column * operand()).global().load(ty)
            }
            Origin::Output => address.global().load(ty),
            Origin::RowIndex => from_word(row, ty),
            Origin::ColIndex => from_word(column, ty),
            // A device has no batches.
            Origin::BatchIndex => literal(code, ty, 0),
        };
        values = values.with_input(at, value);
    }
    address.global().store(graph[result].ty, &[values.get(result)]);
    code.finish_func("write_c")
}

pub fn call_read(address: Reg<'_>, accumulator: Ty) -> Reg<'_> {
    let value = address.code().fresh(Class::B64);
    address.code().emit("call", &[&format!("({value})"), &"read_c", &format!("({address})")]);
    from_word(value, accumulator)
}

pub fn call_write<'c>(
    sum: Reg<'c>,
    Element { address, row, column }: Element<'c>,
    operands: &[Reg<'c>],
) {
    let arguments = [&[sum.wide(), address, row, column], operands].concat();
    sum.code().emit("call", &[&"write_c", &format!("({})", list(&arguments))]);
}
