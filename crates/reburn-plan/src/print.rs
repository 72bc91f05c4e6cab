//! Plans as text.

use std::fmt::{self, Display, Formatter};

use crate::ir::{Block, BufferId, Func, Home, Instr, Map, Other, Write};
use crate::view::View;
use crate::winograd::Winograd;
use crate::{Place, Plan};

/// One line for each instruction, with inner blocks indented.
///
/// A view is its buffer, its offset unless that is zero, and `length:stride` for each axis. A buffer
/// is `in0` or `out0`, `@64` at that byte of the arena or `tile@64` of a thread's scratch, and
/// otherwise `v7`: a constant, a loop's cursor, or a value that never reaches memory.
impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "arena of {} bytes", self.arena_bytes)?;
        self.write_block(f, &self.block, 0)
    }
}

impl Plan {
    fn write_block(&self, f: &mut Formatter<'_>, block: &Block, indent: usize) -> fmt::Result {
        for instr in block {
            let (line, maps) = match instr {
                Instr::Map(map) => (self.map_text(map), &[][..]),
                Instr::Loop(group) => ("loop".to_owned(), &group.maps[..]),
                Instr::Other(other) => (self.other_text(other), &[][..]),
            };
            writeln!(f, "{:indent$}{line}", "")?;
            maps.iter()
                .try_for_each(|map| writeln!(f, "{:indent$}    {}", "", self.map_text(map)))?;
            instr
                .blocks()
                .into_iter()
                .try_for_each(|inner| self.write_block(f, inner, indent + 4))?;
        }
        Ok(())
    }

    fn map_text(&self, map: &Map) -> String {
        let name = match map.func {
            Func::Unary(op) => lower(op),
            Func::Binary(op) => lower(op),
            Func::Compare(op) => lower(op),
            Func::Gather(_) => "gather".to_owned(),
            Func::Scatter(_) => "scatter".to_owned(),
            other => lower(other),
        };
        self.line(&map.out, map.write, &name, &map.args)
    }

    fn other_text(&self, other: &Other) -> String {
        match other {
            Other::Transpose { from, to } => self.line(to, Write::Set, "transpose", [from]),
            Other::Product { a, b, c, write } => self.line(c, *write, "product", [a, b]),
            Other::Winograd(Winograd { step, args, out, write }) => {
                self.line(out, *write, &format!("winograd {}", lower(step)), args)
            }
            Other::Check { indices, len } => format!("check {} < {len}", self.view_text(indices)),
            Other::Lines { op, x, out } => self.line(out, Write::Set, &lower(op), [x]),
            Other::Index { table, indices, values, scatter, .. } => match scatter {
                None => self.line(values, Write::Set, "gather", [table, indices]),
                Some(by) => self.line(table, Write::Reduce(*by), "scatter", [values, indices]),
            },
            Other::Numeric { kernel, args, results } => {
                self.line(&results[0], Write::Set, &lower(kernel), args.iter().map(|arg| &arg.0))
            }
            Other::Callback { slot, .. } => format!("callback {slot}"),
            Other::Cond { predicate, .. } => format!("if {}", self.view_text(predicate)),
            Other::Repeat { condition: Some(_), .. } => "while".to_owned(),
            Other::Repeat { trips, .. } => format!("repeat {trips}"),
            Other::Tiles { count, lanes, .. } => format!("{count} tiles on {lanes} threads"),
        }
    }

    fn line<'a>(
        &self,
        out: &View,
        write: Write,
        name: &str,
        args: impl IntoIterator<Item = &'a View>,
    ) -> String {
        let assigns = match write {
            Write::Set => "=".to_owned(),
            Write::Reduce(reduction) => lower(reduction) + "=",
            Write::Overlap => "+=".to_owned(),
        };
        let args: Vec<_> = args.into_iter().map(|arg| self.view_text(arg)).collect();
        format!("{} {assigns} {name} {}", self.view_text(out), args.join(", "))
            .trim_end()
            .to_owned()
    }

    fn view_text(&self, view: &View) -> String {
        if let Home::Scalar(scalar) = self.buffers[view.buffer].home {
            return scalar.to_string();
        }
        let offset = if view.offset == 0 { String::new() } else { format!("{:+}", view.offset) };
        let dims: Vec<_> =
            view.dims.iter().map(|dim| format!("{}:{}", dim.len, dim.stride)).collect();
        format!("{}{offset}[{}]", self.buffer_text(view.buffer), dims.join(" "))
    }

    fn buffer_text(&self, id: BufferId) -> String {
        match (&self.buffers[id].home, self.places[id.index()]) {
            (Home::Input(i), _) => format!("in{i}"),
            (Home::Output(i), _) => format!("out{i}"),
            (_, Some(Place::Arena(start))) => format!("@{start}"),
            (_, Some(Place::Scratch(start))) => format!("tile@{start}"),
            (_, None) => format!("v{}", id.index()),
        }
    }
}

fn lower(name: impl fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}
