//! Taking a tree apart into leaves, and putting one together again.

use std::any::Any;
use std::fmt::{Arguments, Debug, Display};

use burn::module::ParamId;
use rustc_hash::FxHashMap;

use super::Tree;
use super::structure::Structure;
use super::ties::{Form, Tie, Ties};
use crate::Error;
use crate::compat::capture;
use crate::compat::module::AnyModule;
use crate::compat::raw::{self, Raw, Spec};
use crate::compat::walk::{AnyParam, Flags};
use crate::error::CATCHER;

/// What a leaf is to a derivative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    /// It is differentiated.
    Variable,
    /// It is one parameter with an earlier variable.
    Tied,
    /// A frozen parameter, an integer or a boolean.
    Fixed,
    /// A running statistic: a cell that a module's clones share and its forward pass writes.
    Statistic,
}

/// One tensor of a tree.
#[derive(Clone)]
pub(crate) struct Leaf {
    pub tensor: Raw,
    pub role: Role,
    /// Set for the tensors of a module.
    pub id: Option<ParamId>,
    /// Whether `id` is not the one that its module has for it, so as to say how it is tied.
    pub renamed: bool,
    /// Set for a tied parameter, and for a running statistic that an earlier one shares its cell with.
    pub tie: Option<Tie>,
    /// Whether it is computed from another parameter of its module, in a way that cannot be told.
    pub derived: bool,
}

impl Leaf {
    pub fn new(tensor: Raw, role: Role, id: Option<ParamId>) -> Self {
        Self { tensor, role, id, renamed: false, tie: None, derived: false }
    }
}

/// Collects a tree's leaves, and on request their paths and a description of all else in it.
#[derive(Default)]
pub struct Visitor {
    pub(crate) leaves: Vec<Leaf>,
    pub(crate) paths: Option<Vec<String>>,
    pub(crate) structure: Option<Structure>,
    pub(super) ties: Ties,
    /// Whether the tensors being visited have one more axis than their types say.
    pub(super) stacked: bool,
    path: Vec<String>,
}

impl Visitor {
    pub(crate) fn with_paths() -> Self {
        Self { paths: Some(Vec::new()), ..Self::default() }
    }

    /// Visits a named part.
    pub fn field<T: Tree<K>, K>(&mut self, name: impl Display, tree: &T) {
        self.enter(&name);
        tree.visit_tree(self);
        self.exit();
    }

    /// Notes something other than a tensor that a closure could depend on.
    pub fn note(&mut self, fact: Arguments<'_>) {
        if let Some(structure) = &mut self.structure {
            structure.note(fact);
        }
    }

    /// Notes a field that is not a tree.
    pub fn skipped(&mut self, field: &dyn Debug) {
        if let Some(structure) = &mut self.structure {
            structure.value(field, 0);
        }
    }

    pub(super) fn enter(&mut self, name: &dyn Display) {
        self.path.extend(self.paths.is_some().then(|| name.to_string()));
    }

    pub(super) fn exit(&mut self) {
        self.path.pop();
    }

    pub(super) fn push(&mut self, leaf: Leaf) {
        self.leaves.push(leaf);
        if let Some(paths) = &mut self.paths {
            paths.push(self.path.join("."));
        }
    }
}

/// What a rebuilt tree is for.
#[derive(Clone, Copy)]
pub(crate) enum Rebuild {
    /// Real tensors. A module gets running statistics of its own.
    Real,
    /// Traced tensors, for a traced tree. A module keeps sharing its running statistics.
    Traced,
    /// Whatever this makes of each tensor and each module.
    Converted(Converter),
    /// The leaves' running statistics are written into the real tree itself.
    WriteStatistics,
}

/// Turns the parts of a tree into others of their types.
#[derive(Clone, Copy)]
pub(crate) struct Converter {
    pub tensor: fn(Raw) -> Raw,
    /// It is given the module's leaves and flags too.
    pub module: fn(AnyModule, Vec<Leaf>, &Flags, Share<'_>) -> AnyModule,
}

/// Gives the leaf at a position what follows from its leader's stand-in.
pub(crate) type Share<'a> = &'a mut dyn FnMut(usize, &mut Leaf);

/// Hands out the leaves of a tree that is being rebuilt.
pub struct Builder {
    leaves: std::vec::IntoIter<Leaf>,
    len: usize,
    pub(super) rebuild: Rebuild,
    /// What has been made of each leaf that a later one is made from, by its position.
    leaders: FxHashMap<usize, Option<Box<dyn Any>>>,
}

impl Builder {
    fn new(Flat(leaves): Flat, rebuild: Rebuild) -> Self {
        let leader = |(i, leaf): (usize, &Leaf)| Some((i - made_from(leaf)?.back, None));
        let leaders = leaves.iter().enumerate().filter_map(leader).collect();
        Self { len: leaves.len(), leaves: leaves.into_iter(), rebuild, leaders }
    }

    /// The next leaves, and the position of the first.
    pub(super) fn take(&mut self, count: usize) -> (usize, Vec<Leaf>) {
        (self.len - self.leaves.len(), self.leaves.by_ref().take(count).collect())
    }

    /// Whether any leaf is made from another.
    pub(super) fn shares(&self) -> bool {
        !self.leaders.is_empty()
    }

    /// Makes a follower's stand-in from its leader's.
    pub(super) fn share_stand_in(&mut self, position: usize, leaf: &mut Leaf) {
        if let Some(leader) = self.shared(position, leaf, || Box::new(leaf.tensor.clone())) {
            let follower =
                leaf.tie.zip(leader.downcast_ref()).map(|(tie, leader)| tie.follow(leader));
            leaf.tensor = follower.expect("a follower has a tie, and its leader a stand-in");
        }
    }

    /// Makes a leaf's parameter a clone of its leader's, by which the two are known to be tied.
    pub(super) fn share_param(&mut self, position: usize, leaf: &Leaf, param: &mut dyn AnyParam) {
        let leader = self.shared(position, leaf, || param.boxed());
        if let Some(leader) = leader.filter(|_| leaf.tie.is_some_and(|tie| tie.form == Form::Same))
        {
            param.assign(leader);
        }
    }

    /// Keeps what was made of a leader, and gives it to a follower.
    fn shared(
        &mut self,
        position: usize,
        leaf: &Leaf,
        made: impl FnOnce() -> Box<dyn Any>,
    ) -> Option<&dyn Any> {
        if let Some(kept) = self.leaders.get_mut(&position) {
            *kept = Some(made());
        }
        self.leaders.get(&(position - made_from(leaf)?.back))?.as_deref()
    }

    /// The tensor that stands for the next leaf, which is not a module's.
    pub(super) fn tensor(&mut self) -> Raw {
        let tensor =
            self.leaves.next().expect("a tree is rebuilt from as many leaves as it has").tensor;
        match self.rebuild {
            Rebuild::Real | Rebuild::Traced | Rebuild::WriteStatistics => tensor,
            Rebuild::Converted(converter) => (converter.tensor)(tensor),
        }
    }
}

/// The tie by which a leaf's tensor is made from an earlier one's.
fn made_from(leaf: &Leaf) -> Option<Tie> {
    leaf.tie.filter(|tie| tie.form != Form::Equal)
}

/// [`Tree`]'s methods as values, for types that cannot name the marker.
pub(crate) struct Methods<T> {
    pub visit: fn(&T, &mut Visitor),
    pub rebuild: fn(&T, &mut Builder) -> T,
}

impl<T> Clone for Methods<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Methods<T> {}

impl<T> Methods<T> {
    pub fn new<K>() -> Self
    where
        T: Tree<K>,
    {
        Self { visit: T::visit_tree, rebuild: T::rebuild_tree }
    }

    pub fn flatten(self, tree: &T) -> Flat {
        let mut visitor = Visitor::default();
        (self.visit)(tree, &mut visitor);
        Flat(visitor.leaves)
    }

    pub fn build(self, like: &T, flat: Flat, rebuild: Rebuild) -> T {
        (self.rebuild)(like, &mut Builder::new(flat, rebuild))
    }

    /// `like` with other leaves, all real or all traced.
    pub fn rebuild(self, like: &T, flat: Flat) -> T {
        if !flat.is_traced() {
            return self.build(like, flat, Rebuild::Real);
        }
        // A forward pass would write traced tensors into a real module's statistics.
        let is_real_cell =
            |leaf: &Leaf| leaf.role == Role::Statistic && !capture::is_traced(&leaf.tensor);
        if let Some(name) = CATCHER.get()
            && flat.0.iter().any(is_real_cell)
        {
            Error::outside_tensor(name).raise();
        }
        self.build(like, flat, Rebuild::Traced)
    }
}

/// A tree's leaves, in order.
#[derive(Clone)]
pub(crate) struct Flat(pub Vec<Leaf>);

impl Flat {
    pub fn of<T: Tree<K>, K>(tree: &T) -> Self {
        Methods::new().flatten(tree)
    }

    /// The leaves with their dotted paths.
    pub fn with_paths<T: Tree<K>, K>(tree: &T) -> (Self, Vec<String>) {
        let mut visitor = Visitor::with_paths();
        tree.visit_tree(&mut visitor);
        (Self(visitor.leaves), visitor.paths.unwrap_or_default())
    }

    /// The leaves with a description of all else in the tree.
    pub fn with_structure<T>(tree: &T, methods: Methods<T>) -> (Self, Structure) {
        let mut visitor = Visitor { structure: Some(Structure::default()), ..Visitor::default() };
        (methods.visit)(tree, &mut visitor);
        (Self(visitor.leaves), visitor.structure.unwrap_or_default())
    }

    /// A tree like `like` that holds these leaves.
    pub fn into_tree<T: Tree<K>, K>(self, like: &T) -> T {
        Methods::new().rebuild(like, self)
    }

    pub fn is_traced(&self) -> bool {
        self.0.iter().any(|leaf| capture::is_traced(&leaf.tensor))
    }

    pub fn has_module(&self) -> bool {
        self.0.iter().any(|leaf| leaf.id.is_some())
    }

    pub fn tensors(&self) -> Vec<Raw> {
        self.0.iter().map(|leaf| leaf.tensor.clone()).collect()
    }

    /// The leaves that cross into and out of a transform. Running statistics travel on their own.
    pub fn operands(&self) -> Vec<Raw> {
        self.operand_leaves().map(|leaf| leaf.tensor.clone()).collect()
    }

    /// These leaves, with the next of `operands` in place of each operand.
    pub fn with_operands(&self, operands: &mut dyn Iterator<Item = Raw>) -> Self {
        let mut leaves = self.0.clone();
        for i in (0..leaves.len()).filter(|&i| self.0[i].role != Role::Statistic) {
            let own = operands.next().expect("there is a tensor for each operand");
            let tie = made_from(&leaves[i]);
            leaves[i].tensor = tie.map_or(own, |tie| tie.follow(&leaves[i - tie.back].tensor));
        }
        Self(leaves)
    }

    /// These leaves, with the ties cut that `keep` doesn't accept at their positions.
    pub fn untied(mut self, keep: impl Fn(usize) -> bool) -> Self {
        for (_, leaf) in self.0.iter_mut().enumerate().filter(|(i, _)| !keep(*i)) {
            if leaf.role == Role::Tied {
                (leaf.role, leaf.tie) = (Role::Variable, None);
            }
        }
        self
    }

    /// For each operand that is differentiated, the first operand that is the same variable. Those
    /// that [`with_operands`](Self::with_operands) makes from their leaders are not.
    pub fn variable_of_operands(&self) -> Vec<Option<usize>> {
        let (mut variables, mut count) = (Vec::<Option<usize>>::new(), 0);
        for leaf in &self.0 {
            variables.push(match (leaf.role, leaf.tie) {
                (Role::Variable, _) => Some(count),
                (Role::Tied, Some(Tie { back, form: Form::Equal })) => {
                    variables[variables.len() - back]
                }
                _ => None,
            });
            count += usize::from(leaf.role != Role::Statistic);
        }
        let operands =
            variables.into_iter().zip(&self.0).filter(|(_, leaf)| leaf.role != Role::Statistic);
        operands.map(|(variable, _)| variable).collect()
    }

    pub fn variables(&self) -> impl Iterator<Item = &Leaf> {
        self.0.iter().filter(|leaf| leaf.role == Role::Variable)
    }

    /// These leaves with each variable replaced, and whatever is tied to it.
    pub fn map_variables(mut self, mut replace: impl FnMut(Raw) -> Raw) -> Self {
        for i in 0..self.0.len() {
            match (self.0[i].role, self.0[i].tie) {
                (Role::Variable, _) => self.0[i].tensor = replace(self.0[i].tensor.clone()),
                (Role::Tied, Some(mut tie)) => {
                    tie.form = if tie.form == Form::Equal { Form::Same } else { tie.form };
                    (self.0[i].tensor, self.0[i].tie) =
                        (tie.follow(&self.0[i - tie.back].tensor), Some(tie));
                }
                _ => {}
            }
        }
        self
    }

    pub fn with_zeros_for_tied(mut self) -> Self {
        for leaf in self.0.iter_mut().filter(|leaf| leaf.role == Role::Tied) {
            leaf.tensor = raw::float(&leaf.tensor).zeros_like().into_dispatch();
        }
        self
    }

    fn operand_leaves(&self) -> impl Iterator<Item = &Leaf> {
        self.0.iter().filter(|leaf| leaf.role != Role::Statistic)
    }
}

/// Checks that two lists of tensors agree in number, shape and element type.
pub(crate) fn check_alike(
    name: &str,
    what: [&str; 2],
    given: &[Spec],
    wanted: &[Spec],
) -> Result<(), Error> {
    let [this, that] = what;
    let problem = match given.iter().zip(wanted).position(|(given, wanted)| given != wanted) {
        _ if given.len() != wanted.len() => {
            format!("{this} holds {} tensors, but {that} holds {}", given.len(), wanted.len())
        }
        Some(0) if given.len() == 1 => {
            format!("{this} is {}, but {that} is {}", given[0], wanted[0])
        }
        Some(i) => {
            format!("tensor {i} of {this} is {}, but that of {that} is {}", given[i], wanted[i])
        }
        None => return Ok(()),
    };
    Err(Error::Mismatch(format!("{name}: {problem}; give {this} the same shapes and types")))
}
