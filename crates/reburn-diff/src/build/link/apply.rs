//! What each marker does to the graph.

use std::sync::Arc;

use reburn_graph::{
    Adjoint, Batch, Binary, Control, CustomRule, DType, Graph, LinearSolve, NotDifferentiable, Op,
    Scan, Type, Value, While,
};

use super::{Linker, Symbol};
use crate::Error;
use crate::build::import::moment;
use crate::trace::marker::{BodyId, Kind};

type Linking<T = Vec<Value>> = Result<T, Error>;

impl Linker {
    /// The outputs, of these types, of a marker on these inputs.
    pub(super) fn marker(&mut self, kind: &Kind, args: Vec<Value>, types: Vec<Type>) -> Linking {
        let (control, args) = match *kind {
            Kind::Input | Kind::Output => {
                unreachable!("the program's ends are linked first and last")
            }
            Kind::Begin => return Ok(self.begin(&types)),
            Kind::End => {
                self.end(args);
                return Ok(Vec::new());
            }
            Kind::Identity => return Ok(args),
            Kind::StopGradient => {
                return Ok(args.into_iter().map(|x| self.graph().stop_gradient(x)).collect());
            }
            Kind::Call(body) => {
                let args = self.with_captures(body, &args)?;
                let (g, body) = self.split(body);
                return Ok(g.inline(body, &args));
            }
            Kind::Jvp { body, ref variables } => return self.jvp(body, variables, &args),
            Kind::Vjp { body, ref variables, ref seeded } => {
                return self.vjp(body, variables, seeded, &args);
            }
            Kind::Jacobian { body, mode } => {
                return self.of_first_result(body, &args, |g, f, args| g.jacobian(f, args, mode));
            }
            Kind::SparseJacobian { body, ref colouring } => {
                return self.of_first_result(body, &args, |g, f, args| {
                    g.sparse_jacobian(f, args, colouring)
                });
            }
            Kind::Laplacian(body) => return self.of_first_result(body, &args, Graph::laplacian),
            Kind::Vmap { body, stacked, chunk } => return self.vmap(body, stacked, chunk, &args),
            Kind::Scan { body, carry } => return self.scan(body, carry, args),
            Kind::While { condition, body } => return self.while_loop([condition, body], args),
            Kind::Cond(branches) => {
                let (branches, shared) = self.close(branches, &[], types.len())?;
                (Control::Cond(branches), [&args[..1], &shared, &args[1..]].concat())
            }
            Kind::Checkpoint(body) => {
                let ([body], shared) = self.close([body], &[], types.len())?;
                (Control::Checkpoint(body), [shared, args].concat())
            }
            Kind::CustomRule { body, rule } => {
                let ([body, rule], shared) = self.close([body, rule], &[], types.len())?;
                (
                    Control::CustomRule(CustomRule { body, rule, shared: shared.len() }),
                    [shared, args].concat(),
                )
            }
            Kind::Adjoint { body, pullback, linear } => {
                let (bodies, shared) = self.close([body, pullback], &[], usize::MAX)?;
                let first = |graph: &Graph, count| {
                    Arc::new(graph.clone().finish(graph.outputs()[..count].to_vec()))
                };
                let (body, pullback) =
                    (first(&bodies[0], types.len()), first(&bodies[1], args.len()));
                let op = Adjoint { body, pullback, shared: shared.len(), linear };
                (Control::Adjoint(op), [shared, args].concat())
            }
            Kind::Linalg(function) => return Ok(self.graph().linalg(function, &args)),
            Kind::Padding => return Ok(Vec::new()),
            Kind::Moment => {
                return Ok(vec![moment(self.graph(), args[0], args[1], args.get(2).copied())]);
            }
            Kind::LinearSolve(bodies) => {
                let ([apply, solve, solve_transposed], shared) =
                    self.close(bodies, &[], types.len())?;
                let solve = LinearSolve { apply, solve, solve_transposed, shared: shared.len() };
                (Control::LinearSolve(solve), [shared, args].concat())
            }
            Kind::Callback(slot) => (Control::Callback(slot), args),
        };
        Ok(self.graph().control(control, &args, types))
    }

    fn jvp(&mut self, body: BodyId, variables: &[Option<usize>], args: &[Value]) -> Linking {
        let (xs, vs) = args.split_at(variables.len());
        self.refuse_late_transposes(variables, xs)?;
        let args = self.with_captures(body, xs)?;
        let mut tangents: Vec<_> =
            variables.iter().map(|variable| variable.map(|first| vs[first])).collect();
        tangents.resize(args.len(), None);
        let (g, body) = self.split(body);
        let (ys, dys) = g.jvp(body, &args, &tangents).map_err(|reason| self.refuse(reason))?;
        let dys: Vec<_> =
            dys.into_iter().zip(&ys).map(|(dy, &y)| self.graph().or_zeros(dy, y)).collect();
        Ok([ys, dys].concat())
    }

    fn vjp(
        &mut self,
        body: BodyId,
        variables: &[Option<usize>],
        seeded: &[usize],
        args: &[Value],
    ) -> Linking {
        let (xs, ws) = args.split_at(variables.len());
        self.refuse_late_transposes(variables, xs)?;
        let args = self.with_captures(body, xs)?;
        let mut wanted: Vec<_> = variables.iter().map(Option::is_some).collect();
        wanted.resize(args.len(), false);
        // Reverse mode computes a step again anyway, so there it gains by knowing of a gradient.
        let vjp = if self.level().is_step { Graph::named_vjp } else { Graph::vjp };
        let (g, body) = self.split(body);
        let mut cotangents = vec![None; body.outputs().len()];
        seeded.iter().zip(ws).for_each(|(&result, &w)| cotangents[result] = Some(w));
        let (mut results, terms) =
            vjp(g, body, &args, &wanted, &cotangents).map_err(|reason| self.refuse(reason))?;

        // Tied parameters each get the sum of their terms.
        let (g, mut sums) = (self.graph(), vec![None; xs.len()]);
        for (first, term) in variables.iter().zip(terms).filter_map(|(first, term)| first.zip(term))
        {
            sums[first] = Some(sums[first].map_or(term, |sum| g.add(sum, term)));
        }
        results.extend(
            variables.iter().zip(xs).map(|(first, &x)| g.or_zeros(first.and_then(|i| sums[i]), x)),
        );
        Ok(results)
    }

    /// A square parameter that a closure itself transposes looks like a plain tie until now.
    fn refuse_late_transposes(&mut self, variables: &[Option<usize>], xs: &[Value]) -> Linking<()> {
        let g = &*self.graph();
        let permutes = |a: Value, b: Value| {
            matches!(g.producer(a).op, Op::Permute(_)) && g.producer(a).args[0] == b
        };
        let mut tied = variables.iter().zip(xs).filter_map(|(first, &x)| Some((xs[(*first)?], x)));
        if !tied.any(|(a, b)| permutes(a, b) || permutes(b, a)) {
            return Ok(());
        }
        Err(Error::Unsupported(format!(
            "{}: a closure ties a square parameter to its transpose, and then differentiates with \
             respect to that module; tie them before the outermost transform",
            self.name
        )))
    }

    /// A body's results, with a derivative in place of the first.
    fn of_first_result(
        &mut self,
        body: BodyId,
        args: &[Value],
        derive: impl FnOnce(&mut Graph, &Graph, &[Value]) -> Result<Value, NotDifferentiable>,
    ) -> Linking {
        let args = self.with_captures(body, args)?;
        let (g, body) = self.split(body);
        let mut results = g.inline(body, &args);
        let vector = body.clone().finish([body.outputs()[0]]);
        results[0] = derive(g, &vector, &args).map_err(|reason| self.refuse(reason))?;
        Ok(results)
    }

    fn vmap(&mut self, id: BodyId, stacked: usize, chunk: usize, stacks: &[Value]) -> Linking {
        let len = self.graph().shape(stacks[0])[0];
        let mut args: Vec<_> = self.as_rows(id, 0, stacks).into_iter().map(Batch::Rows).collect();
        for slot in self.body(id).captures.clone() {
            let value = self.read(slot)?;
            let is_own = self.body(id).key == Some(slot);
            args.push(if is_own {
                Batch::Rows(key_rows(self.graph(), value, len))
            } else {
                Batch::Shared(value)
            });
        }
        let (g, body) = self.split(id);
        let mut results = g.batch_in_chunks(body, &args, len, chunk);
        for statistic in &mut results[stacked..] {
            let mean = g.mean(*statistic, &[0]);
            *statistic = g.remove_axis(mean, 0);
        }
        Ok(results)
    }

    fn scan(&mut self, id: BodyId, carry: usize, mut args: Vec<Value>) -> Linking {
        let length = self.graph().shape(args[carry])[0];
        let rows = self.as_rows(id, carry, &args.split_off(carry));
        let key: Vec<_> = self.body(id).key.into_iter().collect();
        let ([body], shared) = self.close([id], &key, usize::MAX)?;
        let mut operands = [&shared[..], &args, &rows].concat();
        for slot in key {
            let key = self.read(slot)?;
            operands.push(key_rows(self.graph(), key, length));
        }
        Ok(self
            .graph()
            .scan(Scan { body, shared: shared.len(), carry, length, reverse: false }, &operands))
    }

    /// Random keys are carried too, and each step derives the next one's.
    fn while_loop(&mut self, ids: [BodyId; 2], args: Vec<Value>) -> Linking {
        let keys: Vec<_> = ids.iter().filter_map(|&id| self.body(id).key).collect();
        let ([condition, body], shared) = self.close(ids, &keys, usize::MAX)?;
        let mut body = Arc::unwrap_or_clone(body);
        let mut carried = body.outputs().to_vec();
        let own_keys = body.inputs()[shared.len() + args.len()..].to_vec();
        carried.extend(own_keys.into_iter().map(|key| body.binary_scalar(Binary::Mix, key, 0_i64)));
        let types = body.types(&carried);
        let op = While { condition, body: Arc::new(body.finish(carried)), shared: shared.len() };
        let operands = [shared, args, self.read_all(&keys)?].concat();
        Ok(self.graph().control(Control::While(op), &operands, types))
    }

    fn split(&mut self, id: BodyId) -> (&mut Graph, &Graph) {
        let level = self.levels.last_mut().expect("the program's own level stays open");
        (&mut level.graph, &self.bodies[id.0].graph)
    }

    fn read_all(&mut self, slots: &[Symbol]) -> Linking {
        slots.iter().map(|&slot| self.read(slot)).collect()
    }

    /// All the inputs of a body that is called on these arguments.
    fn with_captures(&mut self, id: BodyId, args: &[Value]) -> Linking {
        Ok([args, &self.read_all(&self.body(id).captures.clone())?].concat())
    }

    /// Stacks in the shape of the parameters from `first` on. A row of a vector has one element.
    fn as_rows(&mut self, id: BodyId, first: usize, stacks: &[Value]) -> Vec<Value> {
        let (g, body) = self.split(id);
        let reshape = |(&stack, &row): (&Value, &Value)| {
            g.reshape(stack, &body.ty(row).stacked(g.shape(stack)[0]).shape)
        };
        stacks.iter().zip(&body.inputs()[first..]).map(reshape).collect()
    }

    /// The bodies with the inputs `(shared.., parameters.., last..)`, where `shared` is all else
    /// that any of them captured, and with at most `results` results. Also the shared values.
    fn close<const N: usize>(
        &mut self,
        ids: [BodyId; N],
        last: &[Symbol],
        results: usize,
    ) -> Linking<([Arc<Graph>; N], Vec<Value>)> {
        let mut slots: Vec<_> = ids.iter().flat_map(|&id| self.body(id).captures.clone()).collect();
        slots.sort_unstable();
        slots.dedup();
        slots.retain(|slot| !last.contains(slot));
        let (shared, trailing) = (self.read_all(&slots)?, self.read_all(last)?);
        let (shared_types, trailing_types) =
            (self.graph().types(&shared), self.graph().types(&trailing));

        let bodies = ids.map(|id| {
            let (body, mut g) = (self.body(id), Graph::new());
            let parameters =
                &body.graph.inputs()[..body.graph.inputs().len() - body.captures.len()];
            let (front, mut args) =
                (g.inputs_of(&shared_types), g.inputs_of(&body.graph.types(parameters)));
            let back = g.inputs_of(&trailing_types);
            args.extend(body.captures.iter().map(|slot| {
                match slots.binary_search(slot) {
                    Ok(position) => front[position],
                    Err(_) => {
                        back[last
                            .iter()
                            .position(|other| other == slot)
                            .expect("a capture is shared or last")]
                    }
                }
            }));
            let outputs = g.inline(&body.graph, &args);
            Arc::new(g.finish(outputs.into_iter().take(results)))
        });
        Ok((bodies, shared))
    }
}

/// A key for each of `len` rows.
fn key_rows(g: &mut Graph, key: Value, len: usize) -> Value {
    let (keys, rows) = (g.repeat(key, len), g.iota(0, Type::new(DType::U32, [len, 2])));
    g.binary(Binary::Mix, keys, rows)
}
