//! Records a shader. Equal expressions are merged, and each leaves the loops that it doesn't depend on.

use std::cell::RefCell;

use half::{bf16, f16};
use reburn_graph::{DType, Scalar};
use rustc_hash::FxHashMap;

use super::{Access, Binding, Expr, Memory, Reg, Shader, Statement, Val, Var};

/// A word that a launch adds the offset of a buffer to, counted in vectors of `width`.
#[derive(Clone, Copy, Debug)]
pub struct Patch {
    pub word: usize,
    pub slot: usize,
    pub width: usize,
}

/// A shader, with what to launch it on.
pub struct Recorded {
    pub shader: Shader,
    pub words: Vec<u32>,
    pub patches: Vec<Patch>,
    /// For each binding, the slot of its buffer.
    pub slots: Vec<usize>,
}

/// A block that is still open.
struct Scope {
    id: usize,
    /// The depth of the innermost branch, which nothing leaves: it may guard a load, or spare work.
    floor: usize,
    statements: Vec<Statement>,
}

#[derive(Default)]
struct State {
    shader: Shader,
    words: Vec<u32>,
    patches: Vec<Patch>,
    slots: Vec<usize>,
    scopes: Vec<Scope>,
    opened: usize,
    /// For each register, the depth and the id of its scope.
    homes: Vec<(usize, usize)>,
    known: FxHashMap<(DType, Expr), Reg>,
}

impl State {
    fn depth(&self) -> usize {
        self.scopes.len() - 1
    }

    fn open(&mut self, is_branch: bool) {
        let outer = self.scopes.last().filter(|_| !is_branch);
        let floor = outer.map_or(self.scopes.len(), |outer| outer.floor);
        self.scopes.push(Scope { id: self.opened, floor, statements: Vec::new() });
        self.opened += 1;
    }

    fn register(&mut self, depth: usize) -> Reg {
        self.homes.push((depth, self.scopes[depth].id));
        Reg(self.homes.len() as u32 - 1)
    }

    fn define(&mut self, depth: usize, dtype: DType, expr: Expr) -> Reg {
        let reg = self.register(depth);
        self.scopes[depth].statements.push(Statement::Let(reg, dtype, expr));
        reg
    }

    fn is_visible(&self, reg: Reg) -> bool {
        let (depth, id) = self.homes[reg.0 as usize];
        self.scopes.get(depth).is_some_and(|scope| scope.id == id)
    }
}

pub struct Builder(RefCell<State>);

impl Builder {
    pub fn new() -> Self {
        let mut state = State { words: vec![0], ..State::default() };
        state.open(true);
        Self(RefCell::new(state))
    }

    pub fn finish(self) -> Recorded {
        let State { mut shader, words, patches, slots, mut scopes, homes, .. } = self.0.take();
        shader.body = scopes.swap_remove(0).statements;
        (shader.words, shader.registers) = (words.len(), homes.len());
        Recorded { shader, words, patches, slots }
    }

    /// Whether a register's block is still open.
    pub fn is_visible(&self, value: Val) -> bool {
        self.0.borrow().is_visible(value.reg)
    }

    /// How many blocks enclose a register.
    pub fn depth_of(&self, value: Val) -> usize {
        self.0.borrow().homes[value.reg.0 as usize].0
    }

    /// An expression whose value depends on its `operands` alone.
    pub(super) fn pure(&self, dtype: DType, expr: Expr, operands: &[Reg]) -> Val<'_> {
        let mut state = self.0.borrow_mut();
        let known = state.known.get(&(dtype, expr)).copied().filter(|&reg| state.is_visible(reg));
        let reg = known.unwrap_or_else(|| {
            let depths = operands.iter().map(|reg| state.homes[reg.0 as usize].0);
            // Outside every branch, a compiler knows that all threads read the same word.
            let is_word = matches!(expr, Expr::Word(_));
            let floor = if is_word { 0 } else { state.scopes[state.depth()].floor };
            let depth = depths.fold(floor, usize::max);
            let reg = state.define(depth, dtype, expr);
            state.known.insert((dtype, expr), reg);
            reg
        });
        Val { builder: self, reg, dtype }
    }

    /// An expression that reads something which changes.
    pub(super) fn here(&self, dtype: DType, expr: Expr) -> Val<'_> {
        let mut state = self.0.borrow_mut();
        let depth = state.depth();
        Val { builder: self, reg: state.define(depth, dtype, expr), dtype }
    }

    pub(super) fn push(&self, statement: Statement) {
        let mut state = self.0.borrow_mut();
        let depth = state.depth();
        state.scopes[depth].statements.push(statement);
    }

    pub fn thread(&self) -> Val<'_> {
        self.pure(DType::U32, Expr::Thread, &[])
    }

    pub fn group(&self) -> Val<'_> {
        self.pure(DType::U32, Expr::Group, &[])
    }

    /// A value that is part of the shader. No language of shaders can spell one that isn't finite.
    pub fn constant(&self, scalar: impl Into<Scalar>, dtype: DType) -> Val<'_> {
        let scalar = scalar.into().to_dtype(dtype);
        if scalar.to_f64().is_finite() {
            return self.pure(dtype, Expr::Constant(scalar), &[]);
        }
        let integer = if dtype == DType::F64 { DType::U64 } else { DType::U32 };
        (self.constant(bits(scalar, dtype), integer) ^ self.hidden_zero(integer)).bits(dtype)
    }

    /// A zero that no compiler knows to be one. It is the first word.
    pub(super) fn hidden_zero(&self, dtype: DType) -> Val<'_> {
        self.pure(DType::U32, Expr::Word(0), &[]).cast(dtype)
    }

    /// A count that is part of the shader.
    pub fn count(&self, count: usize) -> Val<'_> {
        self.constant(count as i64, DType::U32)
    }

    /// A count that the launch passes. It wraps, so a negative one subtracts.
    pub fn word(&self, value: i64) -> Val<'_> {
        let mut state = self.0.borrow_mut();
        state.words.push(value as u32);
        let word = state.words.len() - 1;
        drop(state);
        self.pure(DType::U32, Expr::Word(word), &[])
    }

    /// A word, to which each launch adds where the buffer in `slot` starts.
    pub fn offset(&self, value: i64, slot: usize, width: usize) -> Val<'_> {
        let word = self.0.borrow().words.len();
        self.0.borrow_mut().patches.push(Patch { word, slot, width });
        self.word(value)
    }

    /// An element that the launch passes. No compiler sees it, so none can fold `x · 0`.
    pub fn argument(&self, scalar: Scalar, dtype: DType) -> Val<'_> {
        let bits = bits(scalar, dtype);
        match dtype.size() {
            1 => self.constant(scalar, dtype),
            4 => self.word(bits).bits(dtype),
            _ => {
                let [high, low] = [bits >> 32, bits].map(|half| self.word(half).cast(DType::U64));
                ((high << 32) | low).bits(dtype)
            }
        }
    }

    /// The buffer in `slot`, seen in this way.
    pub fn global(&self, slot: usize, binding: Binding) -> Memory {
        let State { shader, slots, .. } = &mut *self.0.borrow_mut();
        let known = slots.iter().zip(&shader.bindings).position(|own| own == (&slot, &binding));
        Memory::Global(known.unwrap_or_else(|| {
            slots.push(slot);
            shader.bindings.push(binding);
            slots.len() - 1
        }))
    }

    /// The workgroup's array of this type, with at least `len` vectors of `width`.
    pub fn shared(&self, dtype: DType, width: usize, len: usize) -> Memory {
        let (shared, memory) =
            (&mut self.0.borrow_mut().shader.shared, Memory::Shared(dtype, width));
        match shared.iter_mut().find(|(own, _)| *own == memory) {
            Some((_, own)) => *own = len.max(*own),
            None => shared.push((memory, len)),
        }
        memory
    }

    /// The element or vector at `index`.
    pub fn load(&self, memory: Memory, index: Val) -> Val<'_> {
        let expr = Expr::Load(memory, index.reg);
        let Binding { dtype, access, .. } = self.0.borrow().shader.binding(memory);
        match access {
            Access::Read => self.pure(dtype, expr, &[index.reg]),
            Access::Write | Access::Update => self.here(dtype, expr),
        }
    }

    /// Writes an element, or the lanes of a vector.
    pub fn store(&self, memory: Memory, index: Val, lanes: &[Val]) {
        self.push(Statement::Store(memory, index.reg, lanes.iter().map(|x| x.reg).collect()));
    }

    pub fn variable<'b>(&'b self, start: Val<'b>) -> Var<'b> {
        let depth = self.0.borrow().depth();
        let reg = self.0.borrow_mut().register(depth);
        self.push(Statement::Variable(reg, start.dtype));
        let variable = Var(Val { reg, ..start });
        variable.set(start);
        variable
    }

    /// Waits until the whole workgroup has come this far.
    pub fn barrier(&self) {
        self.push(Statement::Barrier);
    }

    pub fn when(&self, condition: Val, body: impl FnOnce()) {
        self.0.borrow_mut().open(true);
        body();
        self.push(Statement::If(condition.reg, self.close()));
    }

    /// Runs `body` for `start`, `start + step` and so on, below `end`.
    pub fn repeat<'b>(&'b self, [start, end, step]: [Val; 3], body: impl FnOnce(Val<'b>)) {
        let mut state = self.0.borrow_mut();
        state.open(false);
        let depth = state.depth();
        let counter = state.register(depth);
        drop(state);
        body(Val { builder: self, reg: counter, dtype: DType::U32 });
        self.push(Statement::For(counter, [start.reg, end.reg, step.reg], self.close()));
    }

    /// Runs `body` for `0..end`.
    pub fn times<'b>(&'b self, end: Val, body: impl FnOnce(Val<'b>)) {
        self.repeat([self.count(0), end, self.count(1)], body);
    }

    fn close(&self) -> Vec<Statement> {
        self.0.borrow_mut().scopes.pop().expect("a block is open").statements
    }
}

/// An element as memory holds it, in the low bits.
pub fn bits(scalar: Scalar, dtype: DType) -> i64 {
    match dtype {
        DType::F16 => f16::from_f64(scalar.to_f64()).to_bits().into(),
        DType::BF16 => bf16::from_f64(scalar.to_f64()).to_bits().into(),
        DType::F32 => (scalar.to_f64() as f32).to_bits().into(),
        DType::F64 => scalar.to_f64().to_bits().cast_signed(),
        _ => scalar.to_i64(),
    }
}
