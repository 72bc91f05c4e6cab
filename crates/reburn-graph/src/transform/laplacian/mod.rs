//! The forward Laplacian: each value goes forward with its Jacobian and its Laplacian.
//!
//! For `y = f(x)`, the Laplacian is `Δy = f′(x) Δx + Σ f″(x)(∂ᵢx, ∂ᵢx)`, summed over the directions.
//! `f′` is the node's jvp and `f″` the jvp of that, so no derivative is written again. A linear node
//! then costs one pass for each direction and two more.

mod jacobian;
mod total;

use std::sync::Arc;

use self::jacobian::Jacobian;
use super::activity::active_results;
use super::{Result, pick, present, spread, try_build, woven};
use crate::graph::Table;
use crate::{Batch, Compare, Control, DType, Graph, Node, Op, Scan, Type, Value, rely, rules};

/// The elements that one Jacobian may always have, which is 16 MB of `f32`. With more, the directions
/// take turns, so that memory stays linear in their number.
const MOST_ELEMENTS: usize = 1 << 22;
/// The directions that go together however large the values are. Each turn repeats the value and
/// the Laplacian, which then add a sixteenth.
const FEWEST_DIRECTIONS: usize = 32;

/// The derivatives of a value that varies.
#[derive(Clone, Copy)]
struct Jet {
    jacobian: Jacobian,
    /// `None` is zero.
    laplacian: Option<Value>,
}

/// Values, and the derivatives of each.
type Jets = (Vec<Value>, Vec<Option<Jet>>);

impl Graph {
    /// Appends the Laplacian of each element of the first output of `body`, at `args`. It is
    /// differentiated in its first input, a vector.
    pub fn laplacian(&mut self, body: &Graph, args: &[Value]) -> Result<Value> {
        let (mut types, len) = (self.types(args), self.ty(args[0]).count());
        let whole = try_build(&types, |g, args| {
            let identity = Jacobian::Diagonal { start: 0, slopes: g.fill_like(1.0, args[0]) };
            Directions { len }.laplacian(g, body, &args, identity)
        })?;
        [body, &whole].into_iter().for_each(rely::on_all_of);
        let allowed = MOST_ELEMENTS.max(largest(body).saturating_mul(FEWEST_DIRECTIONS));
        let turns = largest(&whole).div_ceil(allowed).min(len.div_ceil(FEWEST_DIRECTIONS));
        if turns <= 1 {
            return Ok(self.inline(&whole, args)[0]);
        }

        // The last turn may have some directions that are zero.
        let chunk = len.div_ceil(turns);
        types.push(Type::new(DType::I64, [chunk, 1]));
        let turn = try_build(&types, |g, mut args| {
            let own = args.split_off(args.len() - 1)[0];
            let positions = g.iota(1, Type::new(DType::I64, [chunk, len]));
            let ones = g.compare(Compare::Eq, positions, own);
            let units = Jacobian::Rows(g.cast(ones, g.dtype(args[0])));
            Directions { len: chunk }.laplacian(g, body, &args, units)
        })?;
        let positions = self.iota(0, Type::new(DType::I64, [turns * chunk]));
        let positions = self.reshape(positions, &[turns, chunk, 1]);
        let scan = Scan { body: turn, shared: args.len(), carry: 0, length: turns, reverse: false };
        let terms = self.scan(scan, &[args, &[positions]].concat())[0];
        let sum = self.sum(terms, &[0]);
        Ok(self.remove_axis(sum, 0))
    }
}

/// The elements of a graph's largest value.
fn largest(graph: &Graph) -> usize {
    let mut most = 0;
    graph.walk(&mut |graph, node| {
        most = node.results().map(|value| graph.ty(value).count()).fold(most, usize::max);
    });
    most
}

/// The directions whose second derivatives are summed.
#[derive(Clone, Copy)]
struct Directions {
    len: usize,
}

impl Directions {
    /// The Laplacian of the first output, if the first input has this Jacobian.
    fn laplacian(
        self,
        g: &mut Graph,
        body: &Graph,
        args: &[Value],
        jacobian: Jacobian,
    ) -> Result<Vec<Value>> {
        let mut jets = vec![None; args.len()];
        jets[0] = Some(Jet { jacobian, laplacian: None });
        let (values, jets) = self.carry(g, body, args, &jets)?;
        Ok(vec![g.or_zeros(jets[0].and_then(|jet| jet.laplacian), values[0])])
    }

    fn carry(
        self,
        g: &mut Graph,
        body: &Graph,
        args: &[Value],
        jets: &[Option<Jet>],
    ) -> Result<Jets> {
        let mut values = Table::with_inputs(body, args.iter().copied());
        let mut table = Table::with_inputs(body, jets.iter().copied());
        for node in body.operations() {
            let (args, jets) = (values.all(&node.args), table.all(&node.args));
            let (results, jets) = self.node(g, (body, node), &args, &jets)?;
            values.set_results(node, results);
            table.set_results(node, jets);
        }
        Ok((values.all(body.outputs()), table.all(body.outputs())))
    }

    fn node(
        self,
        g: &mut Graph,
        (source, node): (&Graph, &Node),
        args: &[Value],
        jets: &[Option<Jet>],
    ) -> Result<Jets> {
        let mut inputs = present(jets);
        let outputs = active_results(source, node, &inputs);
        if !outputs.contains(&true) {
            let results = g.copy_node(source, node, args).results().collect();
            return Ok((results, vec![None; outputs.len()]));
        }
        let body = |body: &Graph, inputs: &[bool]| self.woven_body(body, inputs, &outputs);
        let woven = match &node.op {
            Op::Control(control) => woven::control(control, &mut inputs, &outputs, 2, body)?,
            _ => None,
        };
        let Some(control) = woven else { return self.by_rule(g, (source, node), args, jets) };

        // A scan's rows come before the directions.
        let (fixed, carry) = match &node.op {
            Op::Control(Control::Scan(scan)) => (scan.shared + scan.carry, scan.carry),
            _ => (args.len(), outputs.len()),
        };
        let mut jets = jets.to_vec();
        for ((jet, &x), _) in jets.iter_mut().zip(args).zip(&inputs).skip(fixed).filter(|x| *x.1) {
            let [jacobian, laplacian] = self.dense(g, *jet, x);
            let jacobian = Jacobian::Rows(g.move_axis(jacobian, 0, 1));
            *jet = Some(Jet { jacobian, laplacian: Some(laplacian) });
        }
        let args = self.weave(g, args, &jets, &inputs);
        let results = match control {
            Control::Scan(scan) => g.scan(scan, &args),
            _ => {
                let types = source.types(&node.results().collect::<Vec<_>>());
                g.control(control, &args, self.woven_types(types, &outputs))
            }
        };
        let (results, mut jets) = unweave(results, &outputs);
        for jet in jets[carry..].iter_mut().flatten() {
            let rows = jet.jacobian.rows(g, self.len);
            jet.jacobian = Jacobian::Rows(g.move_axis(rows, 1, 0));
        }
        Ok((results, jets))
    }

    /// Any node that has a jvp.
    fn by_rule(
        self,
        g: &mut Graph,
        (source, node): (&Graph, &Node),
        args: &[Value],
        jets: &[Option<Jet>],
    ) -> Result<Jets> {
        let laplacians: Vec<_> = jets.iter().map(|&jet| jet?.laplacian).collect();
        let (results, linear) = g.jvp_node(source, node, args, &laplacians)?;
        let rule = Rule::of(g, (source, node), args, &present(jets))?;
        let jacobians: Vec<_> = jets.iter().map(|&jet| Some(jet?.jacobian)).collect();

        let (slopes, bends): (Vec<_>, _) =
            if let Some((start, slopes)) = jacobian::stays_diagonal(source, node, &jacobians) {
                let args = [args, &slopes].concat();
                let slopes = g.inline(&rule.first, &args).into_iter();
                let slopes = slopes.map(|slopes| Jacobian::Diagonal { start, slopes });
                (slopes.collect(), g.inline(&rule.second, &args))
            } else if let Some(rows) =
                jacobian::of_weighted_sum(g, (source, node), args, &jacobians, self.len)
            {
                (vec![Jacobian::Rows(rows)], Vec::new())
            } else {
                let mut args: Vec<_> = args.iter().copied().map(Batch::Shared).collect();
                args.extend(jacobians.iter().flatten().map(|x| Batch::Rows(x.rows(g, self.len))));
                let slopes = g.batch(&rule.first, &args, self.len).into_iter().map(Jacobian::Rows);
                (slopes.collect(), total::over_rows(g, &rule.second, &args, self.len))
            };
        let parts = spread(slopes, &rule.varies).into_iter().zip(spread(bends, &rule.bends));
        let jets = parts.zip(linear).map(|((jacobian, bend), linear)| {
            Some(Jet { jacobian: jacobian?, laplacian: rules::add(g, linear, bend) })
        });
        Ok((results, jets.collect()))
    }

    /// The Jacobian and the Laplacian of `x`, with all their elements.
    fn dense(self, g: &mut Graph, jet: Option<Jet>, x: Value) -> [Value; 2] {
        let jacobian = match jet {
            Some(jet) => jet.jacobian.rows(g, self.len),
            None => g.fill(0.0, g.ty(x).stacked(self.len)),
        };
        [jacobian, g.or_zeros(jet.and_then(|jet| jet.laplacian), x)]
    }

    fn woven_body(self, body: &Graph, inputs: &[bool], outputs: &[bool]) -> Result<Arc<Graph>> {
        try_build(&self.woven_types(body.types(body.inputs()), inputs), |g, woven| {
            let (args, jets) = unweave(woven, inputs);
            let (results, jets) = self.carry(g, body, &args, &jets)?;
            Ok(self.weave(g, &results, &jets, outputs))
        })
    }

    fn woven_types(self, types: Vec<Type>, active: &[bool]) -> Vec<Type> {
        let woven = |(ty, &active): (Type, _)| {
            if active { vec![ty.clone(), ty.stacked(self.len), ty] } else { vec![ty] }
        };
        types.into_iter().zip(active).flat_map(woven).collect()
    }

    fn weave(
        self,
        g: &mut Graph,
        values: &[Value],
        jets: &[Option<Jet>],
        active: &[bool],
    ) -> Vec<Value> {
        let mut woven = Vec::new();
        for ((&value, &jet), &active) in values.iter().zip(jets).zip(active) {
            woven.push(value);
            woven.extend(active.then(|| self.dense(g, jet, value)).into_iter().flatten());
        }
        woven
    }
}

fn unweave(woven: Vec<Value>, active: &[bool]) -> Jets {
    let mut woven = woven.into_iter();
    let mut next = || woven.next().expect("a woven list is as long as its mask says");
    let entry = |&active: &bool| {
        let value = next();
        (value, active.then(|| Jet { jacobian: Jacobian::Rows(next()), laplacian: Some(next()) }))
    };
    active.iter().map(entry).unzip()
}

/// One node's derivatives along one direction. Both graphs take its operands, and then the tangents
/// of those that vary. They compute the node again, and tidying merges the copies.
struct Rule {
    /// The tangents of the results that `varies` marks.
    first: Arc<Graph>,
    varies: Vec<bool>,
    /// The second derivatives of the results that `bends` marks, if the operands have none.
    second: Arc<Graph>,
    bends: Vec<bool>,
}

impl Rule {
    fn of(
        outer: &Graph,
        (source, node): (&Graph, &Node),
        args: &[Value],
        active: &[bool],
    ) -> Result<Self> {
        let types = outer.types(&[args, &pick(args, active)].concat());
        let (mut varies, mut bends) = (Vec::new(), Vec::new());
        let first = try_build(&types, |g, mut inputs| {
            let tangents = spread(inputs.split_off(args.len()), active);
            // Some rules are shorter for a constant.
            for ((input, &arg), _) in inputs.iter_mut().zip(args).zip(active).filter(|x| !x.1) {
                *input = outer.as_fill(arg).map_or(*input, |fill| g.fill_like(fill, *input));
            }
            let (_, slopes) = g.jvp_node(source, node, &inputs, &tangents)?;
            varies = present(&slopes);
            Ok(slopes.into_iter().flatten().collect())
        })?;
        let second = try_build(&types, |g, inputs| {
            let mut tangents = spread(inputs[args.len()..].iter().copied(), active);
            tangents.resize(inputs.len(), None);
            let (_, slopes) = g.jvp(&first, &inputs, &tangents)?;
            bends = spread(present(&slopes), &varies).iter().map(|&x| x == Some(true)).collect();
            Ok(slopes.into_iter().flatten().collect())
        })?;
        Ok(Self { first, varies, second, bends })
    }
}
