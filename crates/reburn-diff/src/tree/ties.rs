//! Which of a tree's parameters are one variable.
//!
//! burn ties parameters that are one tensor, or of which one is computed from the other. Their ids
//! don't settle that: a clone keeps its id whatever is done to its values, and so does a gradient.
//! So ids only say where to look.
//!
//! A stand-in has no values to look at. What was found of the real tensors is therefore written into
//! the ids of every tree that is built from them.

use std::cell::RefCell;
use std::hash::BuildHasher;

use burn::backend::TensorMetadata;
use burn::module::ParamId;
use burn_ir::TensorId;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::flat::{Leaf, Role};
use crate::compat::capture;
use crate::compat::raw::{self, Raw, Spec};
use crate::compat::{backends, printing};

/// The bits in which the id of a transposed parameter differs from its leader's. Ids are random, so
/// any pattern but zero serves.
const TRANSPOSED: u64 = 0x5452_414e_5350_4f53;

/// How a leaf follows an earlier one, its leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tie {
    /// How many leaves earlier the leader is.
    pub back: usize,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// One tensor, or one cell of running statistics.
    Same,
    /// Two stand-ins of one module, as a mapper or a loop leaves a tied pair.
    Equal,
    /// With the last two axes swapped.
    Transposed,
}

thread_local! {
    /// The leader of each stand-in that was made as its transpose. Models of one family share their
    /// ids, so between two modules an id cannot say whose transpose a parameter is.
    static TRANSPOSES: RefCell<FxHashMap<TensorId, TensorId>> = RefCell::default();
}

impl Tie {
    /// The follower's tensor, given the leader's.
    pub fn follow(self, leader: &Raw) -> Raw {
        if self.form != Form::Transposed {
            return leader.clone();
        }
        let Some(handle) = capture::handle(leader) else {
            // Even an untracked operation on an autodiff device stays on the tape.
            let off_tape =
                || raw::in_context(raw::transposed(&raw::plain(leader.clone())), leader.autodiff);
            return if raw::is_tracked(leader) { raw::transposed(leader) } else { off_tape() };
        };
        let follower = raw::transposed(leader);
        let pair = capture::handle(&follower).map(|own| (own.id(), handle.id()));
        TRANSPOSES.with_borrow_mut(|transposes| transposes.extend(pair));
        follower
    }
}

/// Forgets the stand-ins that were made after this one, once their trace has ended.
pub(crate) fn forget_since(first: TensorId) {
    TRANSPOSES.with_borrow_mut(|transposes| transposes.retain(|own, _| *own < first));
}

/// Where a walk met a leaf.
#[derive(Clone, Copy, Default)]
pub(super) struct Site {
    /// That of its tensor, which a parameter's clones share.
    pub address: usize,
    /// Whether the last flag before it is on.
    pub trains: bool,
}

/// The leaves of a tree so far that a later one could follow.
#[derive(Default)]
pub(super) struct Ties {
    /// By the id that their modules have for them.
    leaders: FxHashMap<u64, SmallVec<[Leader; 1]>>,
}

#[derive(Clone, Copy)]
struct Leader {
    position: usize,
    site: Site,
}

impl Ties {
    /// Ties the leaves of the module that starts at `first`, which were met at these sites. Its tensors
    /// have `stacked` more axes than their types say.
    pub fn find(&mut self, leaves: &mut [Leaf], first: usize, sites: &[Site], stacked: usize) {
        // A cell's address cannot be seen, but the clones that share it share the parameter before it.
        let mut address = 0;
        for (position, site) in (first..).zip(sites) {
            let (role, Some(id)) = (leaves[position].role, leaves[position].id) else { continue };
            address = if role == Role::Statistic { address } else { site.address };
            let site = Site { address, ..*site };
            if role == Role::Fixed {
                continue;
            }
            let leaders = |id| self.leaders.get(&id).into_iter().flatten().rev();
            let marked = leaders(id.val() ^ TRANSPOSED).map(|leader| (leader, true));
            let pairs = leaders(id.val()).map(|leader| (leader, false)).chain(marked);
            let pairs = pairs.filter(|(leader, _)| leaves[leader.position].role == role);
            let pairs: SmallVec<[_; 2]> = pairs
                .map(|(leader, is_marked)| Pair {
                    leader: leader.position,
                    tensors: [&leaves[leader.position].tensor, &leaves[position].tensor],
                    is_marked,
                    in_one_module: leader.position >= first,
                    at_one_address: leader.site.address == address && address != 0,
                    train_alike: leader.site.trains == site.trains,
                    stacked,
                })
                .collect();
            let form = if role == Role::Statistic { Pair::cells } else { Pair::parameters };
            let found = pairs.iter().find_map(|pair| Some((pair.leader, form(pair)?)));
            let namesakes =
                pairs.iter().filter(|pair| pair.in_one_module && role == Role::Variable);
            let derived = found.is_none() && namesakes.clone().any(Pair::is_derived);
            let namesakes = namesakes.count();
            drop(pairs);
            leaves[position].derived = derived;

            let new_id = match found {
                Some((leader, form)) => {
                    leaves[position].tie = Some(Tie { back: position - leader, form });
                    leaves[position].role = if role == Role::Variable { Role::Tied } else { role };
                    let mark = if form == Form::Transposed { TRANSPOSED } else { 0 };
                    leaves[leader].id.map_or(id.val(), |id| id.val() ^ mark)
                }
                None => {
                    self.leaders.entry(id.val()).or_default().push(Leader { position, site });
                    if namesakes == 0 {
                        id.val()
                    } else {
                        FxBuildHasher.hash_one((id.val(), namesakes))
                    }
                }
            };
            (leaves[position].id, leaves[position].renamed) =
                (Some(ParamId::from(new_id)), new_id != id.val());
        }
    }
}

/// A leaf, and an earlier one with its id.
struct Pair<'a> {
    leader: usize,
    /// The leader's first.
    tensors: [&'a Raw; 2],
    /// Whether the ids say that one is the other transposed.
    is_marked: bool,
    in_one_module: bool,
    at_one_address: bool,
    train_alike: bool,
    stacked: usize,
}

impl Pair<'_> {
    fn cells(&self) -> Option<Form> {
        let [leader, own] = self.tensors;
        let is_real = !capture::is_traced(leader) && !capture::is_traced(own);
        // A copy in another mode, such as a teacher's, has cells of its own.
        let is_alike =
            || self.train_alike && leader.autodiff == own.autodiff && are_equal(leader, own);
        let is_shared = || if self.in_one_module { is_alike() } else { self.at_one_address };
        (is_real && is_shared()).then_some(Form::Same)
    }

    fn parameters(&self) -> Option<Form> {
        let [leader, own] = self.tensors;
        match self.tensors.map(capture::handle) {
            [None, None] => self.by_values(),
            [Some(leader), Some(own)] if leader.id() == own.id() && !self.is_marked => {
                Some(Form::Same)
            }
            [Some(leader), Some(own)] if !self.in_one_module => {
                let made_from =
                    TRANSPOSES.with_borrow(|transposes| transposes.get(&own.id()).copied());
                (made_from == Some(leader.id())).then_some(Form::Transposed)
            }
            [Some(_), Some(_)] if self.is_marked => {
                self.has_transposed_shape().then_some(Form::Transposed)
            }
            [Some(_), Some(_)] if Spec::of(leader) == Spec::of(own) => Some(Form::Equal),
            [Some(_), Some(_)] => self.has_transposed_shape().then_some(Form::Transposed),
            _ => None,
        }
    }

    fn by_values(&self) -> Option<Form> {
        let [leader, own] = self.tensors;
        if self.at_one_address {
            return Some(Form::Same);
        }
        // Between modules, a model beside its gradient is the usual case, and must cost no look at values.
        let is_likely = self.in_one_module
            || self.is_marked
            || self.is_derived()
            || leader.shape() != own.shape();
        if !is_likely || leader.autodiff != own.autodiff {
            return None;
        }
        // Where burn's tape has two leaves, it has two variables, whatever their values.
        let is_leaf =
            |tensor: &Raw| raw::is_tracked(tensor) && raw::float(tensor).is_require_grad();
        if is_leaf(leader) && is_leaf(own) {
            return (printing::tape_node(leader) == printing::tape_node(own)).then_some(Form::Same);
        }

        let [leader, own] = self.tensors.map(|tensor| raw::plain(tensor.clone()));
        let is_transposed =
            self.has_transposed_shape() && are_equal(&raw::transposed(&leader), &own);
        let is_equal = !self.is_marked && are_equal(&leader, &own);
        // A symmetric matrix is both. Then only the tape or the layout shows that it was transposed.
        let looks_transposed = backends::borrow(&leader).is_some()
            != backends::borrow(&own).is_some()
            || (self.in_one_module && self.is_derived());
        if is_transposed && (!is_equal || looks_transposed) {
            Some(Form::Transposed)
        } else {
            (is_equal && self.in_one_module).then_some(Form::Same)
        }
    }

    /// Whether one is a leaf of burn's tape, and the other is computed on it.
    fn is_derived(&self) -> bool {
        self.tensors.iter().all(|tensor| !capture::is_traced(tensor) && raw::is_tracked(tensor))
            && raw::float(self.tensors[0]).is_require_grad()
                != raw::float(self.tensors[1]).is_require_grad()
    }

    fn has_transposed_shape(&self) -> bool {
        let [mut leader, own] = self.tensors.map(Spec::of);
        let rank = leader.shape.len();
        rank >= 2 + self.stacked && {
            leader.shape.swap(rank - 2, rank - 1);
            leader == own
        }
    }
}

/// Bit for bit, so that parameters which have become NaN stay tied.
fn are_equal(a: &Raw, b: &Raw) -> bool {
    let data = |tensor: &Raw| raw::float(&raw::plain(tensor.clone())).into_data();
    Spec::of(a) == Spec::of(b) && data(a).as_bytes() == data(b).as_bytes()
}
