//! Graphs as text and as DOT.

use std::fmt::{self, Display, Formatter, Write};

use crate::{Composite, Control, Graph, Name, Op, Scalar, Span, Type, Value, Window};

impl Graph {
    /// One line for each node, with bodies indented. `names` label the first inputs.
    pub fn to_text(&self, names: &[String]) -> String {
        let mut text = String::new();
        self.write_text(&mut text, names, 0).expect("writing to a string succeeds");
        text
    }

    /// The graph in Graphviz's language, with bodies as clusters. `names` label the first inputs.
    pub fn to_dot(&self, names: &[String]) -> String {
        let mut dot = String::from("digraph program {\nnode [shape=box];\n");
        self.write_dot(&mut dot, names, "n").expect("writing to a string succeeds");
        dot + "}\n"
    }

    fn label(&self, node: &crate::Node, names: &[String]) -> String {
        let input = |value| self.inputs().iter().position(|&input| input == value);
        let name = (node.op == Op::Input).then(|| names.get(input(node.result())?)).flatten();
        name.map_or_else(|| node.op.to_string(), |name| format!("input {name}"))
    }

    fn write_text(&self, out: &mut String, names: &[String], indent: usize) -> fmt::Result {
        for node in self.nodes() {
            let results = list(node.results().map(|value| format!("{value}: {}", self.ty(value))));
            let line = format!("{results} = {} {}", self.label(node, names), list(&node.args));
            writeln!(out, "{:indent$}{}", "", line.trim_end())?;
            if let Op::Control(control) = &node.op {
                for body in control.bodies() {
                    body.write_text(out, &[], indent + 4)?;
                }
            }
        }
        writeln!(out, "{:indent$}return {}", "", list(self.outputs()))
    }

    fn write_dot(&self, out: &mut String, names: &[String], prefix: &str) -> fmt::Result {
        let id = |value| {
            let first = self.producer(value).results().next().unwrap_or(value);
            format!("{prefix}{}", first.index())
        };
        for node in self.nodes() {
            let Some(this) = node.results().next().map(id) else { continue };
            let label = self.label(node, names).replace('\\', "\\\\").replace('"', "\\\"");
            let types = list(node.results().map(|value| self.ty(value)));
            writeln!(out, "{this} [label=\"{label}\\n{types}\"];")?;
            for &arg in &node.args {
                writeln!(out, "{} -> {this};", id(arg))?;
            }
            if let Op::Control(control) = &node.op {
                for (k, body) in control.bodies().into_iter().enumerate() {
                    writeln!(out, "subgraph cluster_{this}_{k} {{\nlabel=\"{label}\";")?;
                    body.write_dot(out, &[], &format!("{this}_{k}_"))?;
                    writeln!(out, "}}\n{this}_{k}_return -> {this} [style=dashed];")?;
                }
            }
        }
        writeln!(out, "{prefix}return [label=\"return\", shape=oval];")?;
        self.outputs()
            .iter()
            .try_for_each(|&value| writeln!(out, "{} -> {prefix}return;", id(value)))
    }
}

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn lower(name: impl fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text(&[]))
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.index())
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", lower(self.dtype), list(&self.shape))
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(x) => write!(f, "{x:?}"),
            Self::Int(x) => write!(f, "{x}"),
            Self::Bool(x) => write!(f, "{x}"),
        }
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}::{}", self.start, self.step)
    }
}

impl Display for Window {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { axis, size, stride, dilation, padding } = self;
        write!(f, "axis {axis} size {size} stride {stride} dilation {dilation} padding {padding}")
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let letters = |labels: &[usize]| -> String {
            labels.iter().filter_map(|&label| char::from_u32('a' as u32 + label as u32)).collect()
        };
        match self {
            Self::Input | Self::Select | Self::Cast | Self::Reshape | Self::Broadcast => {
                f.write_str(&lower(self))
            }
            Self::Fill(scalar) => write!(f, "fill({scalar})"),
            Self::Iota { axis } => write!(f, "iota({axis})"),
            Self::Constant(array) if array.ty.count() > 8 => f.write_str("constant(..)"),
            Self::Constant(array) => write!(f, "constant({})", list(array.scalars())),
            Self::Unary(op) => f.write_str(&lower(op)),
            Self::Binary(op) => f.write_str(&lower(op)),
            Self::Compare(op) => f.write_str(&lower(op)),
            Self::StopGradient => f.write_str("stop_gradient"),
            Self::Permute(axes) => write!(f, "permute({})", list(axes)),
            Self::Flip(axes) => write!(f, "flip({})", list(axes)),
            Self::Slice(spans) => write!(f, "slice({})", list(spans)),
            Self::Pad(spans) => write!(f, "pad({})", list(spans)),
            Self::Concat { axis } => write!(f, "concat({axis})"),
            Self::Unfold(windows) => write!(f, "unfold({})", list(windows)),
            Self::Fold(windows) => write!(f, "fold({})", list(windows)),
            Self::Reduce(reduction, axes) => write!(f, "{}({})", lower(reduction), list(axes)),
            Self::ArgExtreme(extreme, axis) => write!(f, "arg{}({axis})", lower(extreme)),
            Self::Sort { axis, descending: false } => write!(f, "sort({axis})"),
            Self::Sort { axis, descending: true } => write!(f, "sort({axis}, descending)"),
            Self::CumSum { axis } => write!(f, "cumsum({axis})"),
            Self::Contract(c) => {
                write!(f, "contract({},{}->{})", letters(&c.lhs), letters(&c.rhs), letters(&c.out))
            }
            Self::Numeric(op) => op.fmt(f),
            Self::Gather { axis } => write!(f, "gather({axis})"),
            Self::Scatter { axis, reduction } => write!(f, "scatter_{}({axis})", lower(reduction)),
            Self::Composite(op) => write!(f, "composite {op}"),
            Self::Kernel(op) => write!(f, "kernel {op}"),
            Self::Control(control) => control.fmt(f),
        }
    }
}

impl Display for Composite {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for rows in &self.mapped {
            write!(f, "vmap({}) ", list((0..rows.len()).filter(|&operand| rows[operand])))?;
        }
        match &self.name {
            Name::Attention(op) => {
                let cap = op.softcap.map(|cap| format!("softcap {cap}"));
                let flags = [(op.causal, "causal"), (op.masked, "masked"), (op.biased, "biased")];
                let flags = flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1.to_owned());
                let settings = [format!("scale {}", op.scale)].into_iter().chain(cap).chain(flags);
                write!(f, "attention({})", list(settings))
            }
            Name::Convolution(op) => write!(
                f,
                "convolution(stride {:?}, padding {:?}, dilation {:?}, groups {})",
                op.stride, op.padding, op.dilation, op.groups
            ),
            Name::Gradient(op) => write!(f, "gradient({})", list(op.variables.iter())),
        }
    }
}

impl Display for Control {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Checkpoint(_) => f.write_str("checkpoint"),
            Self::Cond(_) => f.write_str("cond"),
            Self::Scan(scan) if scan.reverse => write!(f, "scan({}, reverse)", scan.length),
            Self::Scan(scan) => write!(f, "scan({})", scan.length),
            Self::While(_) => f.write_str("while"),
            Self::Callback(slot) => write!(f, "callback({slot})"),
            Self::CustomRule(_) => f.write_str("custom_rule"),
            Self::Adjoint(_) => f.write_str("adjoint"),
            Self::LinearSolve(_) => f.write_str("linear_solve"),
        }
    }
}
