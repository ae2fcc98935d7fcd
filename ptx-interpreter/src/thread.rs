//! Runs one thread until it ends or has to wait for others.

use crate::memory::Memory;
use crate::program::{Action, Function, Place, Program, Value};
use crate::race::{Access, Clock};
use crate::{Error, Grid};

/// A thread that runs longer than this between two barriers is taken to be stuck.
const MOST_STEPS: usize = 1 << 26;

pub struct Thread<'p> {
    program: &'p Program,
    grid: Grid,
    pub clock: Clock,
    pub state: State,
    frame: Frame<'p>,
    /// Each with the registers that take its callee's results.
    callers: Vec<(Frame<'p>, &'p [usize])>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    Ended,
    AtBarrier,
    /// Waiting for the lanes in `members`.
    InWarp {
        members: u32,
        exchange: Option<Exchange>,
    },
}

/// A thread's part in a shuffle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exchange {
    pub offered: u64,
    pub distance: usize,
    pub to: usize,
}

struct Frame<'p> {
    function: &'p Function,
    registers: Vec<Option<u64>>,
    next: usize,
    line: usize,
}

impl<'p> Frame<'p> {
    fn new(function: &'p Function, arguments: &[u64]) -> Self {
        let mut frame =
            Self { function, registers: vec![None; function.widths.len()], next: 0, line: 0 };
        function.parameters.iter().zip(arguments).for_each(|(&to, &value)| frame.set(to, value));
        frame
    }

    fn get(&self, register: usize) -> Result<u64, Error> {
        self.registers[register].ok_or_else(|| "a register is read before it is written".into())
    }

    fn set(&mut self, register: usize, value: u64) {
        self.registers[register] = Some(value & u64::MAX >> (64 - self.function.widths[register]));
    }
}

impl<'p> Thread<'p> {
    pub fn new(
        program: &'p Program,
        entry: &'p Function,
        grid: Grid,
        clock: Clock,
        arguments: &[u64],
    ) -> Self {
        let frame = Frame::new(entry, arguments);
        Self { program, grid, clock, state: State::Ready, frame, callers: Vec::new() }
    }

    pub fn run(&mut self, memory: &mut Memory) -> Result<(), Error> {
        for _ in 0..MOST_STEPS {
            if self.state != State::Ready {
                return Ok(());
            }
            self.step(memory).map_err(|why| self.fault(&why))?;
        }
        Err(self.fault("the thread does not end"))
    }

    pub fn set(&mut self, register: usize, value: u64) {
        self.frame.set(register, value);
    }

    /// The line of the instruction last started.
    pub fn line(&self) -> usize {
        self.frame.line
    }

    pub fn fault(&self, why: &str) -> Error {
        let Clock { block, thread, .. } = self.clock;
        format!("line {}, thread {thread} of block {block}: {why}", self.line())
    }

    fn get(&self, value: Value) -> Result<u64, Error> {
        Ok(match value {
            Value::Register(register) => self.frame.get(register)?,
            Value::Number(number) => number,
            Value::Thread => self.clock.thread.into(),
            Value::Threads => self.grid.threads.into(),
            Value::Block => self.clock.block.into(),
            Value::Blocks => self.grid.blocks.into(),
        })
    }

    fn step(&mut self, memory: &mut Memory) -> Result<(), Error> {
        let function = self.frame.function;
        let instruction = function.instructions.get(self.frame.next).ok_or("`ret` is missing")?;
        (self.frame.next, self.frame.line) = (self.frame.next + 1, instruction.line);
        match instruction.guard {
            Some((guard, wanted)) if (self.frame.get(guard)? != 0) != wanted => Ok(()),
            _ => self.act(&instruction.action, memory),
        }
    }

    fn act(&mut self, action: &'p Action, memory: &mut Memory) -> Result<(), Error> {
        const UNDEFINED: &str = "the result is undefined";
        match action {
            Action::Compute { to, from, formula } => {
                let mut operands = [0; 3];
                for (operand, &value) in operands.iter_mut().zip(from) {
                    *operand = self.get(value)?;
                }
                self.set(*to, formula(operands).ok_or(UNDEFINED)?);
            }
            Action::Load { to, place } => {
                let elements = self.elements(memory, place, to.len(), Access::Read)?;
                for (&to, element) in to.iter().zip(elements) {
                    self.set(to, place.ty.integer(read(element)) as u64);
                }
            }
            Action::Store { from, place } => {
                let elements = self.elements(memory, place, from.len(), Access::Write)?;
                for (&from, element) in from.iter().zip(elements) {
                    write(element, self.get(from)?);
                }
            }
            Action::Atomic { to, from, place, formula } => {
                for element in self.elements(memory, place, 1, Access::Atomic)? {
                    let old = read(element);
                    write(element, formula([old, self.get(*from)?, 0]).ok_or(UNDEFINED)?);
                    to.iter().for_each(|&to| self.set(to, old));
                }
            }
            Action::Branch { label } => {
                self.frame.next =
                    self.frame.function.labels[*label].expect("parsing checks labels");
            }
            Action::Call { function, to, from } => self.call(*function, to, from)?,
            Action::Return => self.leave()?,
            Action::Barrier => self.state = State::AtBarrier,
            Action::WarpBarrier { members } => {
                self.state = State::InWarp { members: self.get(*members)? as u32, exchange: None };
            }
            &Action::Butterfly { to, from, distance, members } => {
                let (offered, distance) = (self.get(from)?, self.get(distance)? as usize);
                let exchange = Some(Exchange { offered, distance, to });
                self.state = State::InWarp { members: self.get(members)? as u32, exchange };
            }
        }
        Ok(())
    }

    fn elements<'m>(
        &self,
        memory: &'m mut Memory,
        place: &Place,
        count: usize,
        access: Access,
    ) -> Result<std::slice::ChunksMut<'m, u8>, Error> {
        let (address, size) = (self.get(place.base)?.wrapping_add(place.offset), place.ty.bytes());
        Ok(memory
            .bytes((place.space, address, count * size), access, &self.clock)?
            .chunks_mut(size))
    }

    fn call(&mut self, function: usize, to: &'p [usize], from: &[Value]) -> Result<(), Error> {
        let function = &self.program.functions[function];
        if (to.len(), from.len()) != (function.results.len(), function.parameters.len()) {
            return Err(format!("the call does not match {}", function.name));
        }
        let arguments: Vec<u64> =
            from.iter().map(|&value| self.get(value)).collect::<Result<_, _>>()?;
        let caller = std::mem::replace(&mut self.frame, Frame::new(function, &arguments));
        self.callers.push((caller, to));
        Ok(())
    }

    fn leave(&mut self) -> Result<(), Error> {
        let Some((mut caller, to)) = self.callers.pop() else {
            self.state = State::Ended;
            return Ok(());
        };
        for (&to, &result) in to.iter().zip(&self.frame.function.results) {
            caller.set(to, self.frame.get(result)?);
        }
        self.frame = caller;
        Ok(())
    }
}

fn read(element: &[u8]) -> u64 {
    element.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn write(element: &mut [u8], value: u64) {
    element.copy_from_slice(&value.to_le_bytes()[..element.len()]);
}
