//! Sets of a seed's elements, shared by number. Every operation gives `None` once a limit is passed.

use std::ops::Range;

use rustc_hash::FxHashMap;

/// Smaller sets are merged at once, and their unions are not worth remembering.
const SHORT: usize = 16;

/// The elements of the seed that one element of a value depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Set(u32);

impl Set {
    /// None, and the element is zero or false.
    pub const ZERO: Self = Self(0);
    /// None.
    pub const EMPTY: Self = Self(1);

    pub fn has_members(self) -> bool {
        self > Self::EMPTY
    }

    /// The same members, for an element that need not be zero.
    pub fn any(self) -> Self {
        self.max(Self::EMPTY)
    }
}

/// When to give up.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// Elements and members visited.
    pub steps: usize,
    /// Members stored.
    pub members: usize,
    /// The members of one set.
    pub widest: usize,
}

/// A sorted list of members. A running sum would copy its list at each term, so a few more members
/// may wait in a link to a long list, until as many wait as that has.
#[derive(Clone, Default)]
struct Entry {
    own: Range<usize>,
    rest: Option<Set>,
    /// The length of the list at the end of the links, and of all the others.
    settled: usize,
    waiting: usize,
}

pub(super) struct Sets {
    entries: Vec<Entry>,
    members: Vec<u32>,
    unions: FxHashMap<[Set; 2], Set>,
    left: Limits,
}

impl Sets {
    pub fn new(limits: Limits) -> Self {
        let entries = vec![Entry::default(); 2];
        Self { entries, members: Vec::new(), unions: FxHashMap::default(), left: limits }
    }

    /// Counts so many steps of work.
    pub fn spend(&mut self, steps: usize) -> Option<()> {
        self.left.steps = self.left.steps.checked_sub(steps)?;
        Some(())
    }

    /// [`spend`](Self::spend) for an array of so many elements that is about to be written.
    pub fn spend_on_array(&mut self, count: usize) -> Option<()> {
        (count <= self.left.members).then(|| self.spend(count))?
    }

    /// Counts so many members as stored.
    pub fn store(&mut self, count: usize) -> Option<()> {
        self.left.members = self.left.members.checked_sub(count)?;
        self.spend(count)
    }

    /// The set of these members, which are sorted and distinct.
    pub fn of(&mut self, members: &[u32]) -> Option<Set> {
        let own = self.list(members)?;
        self.push(Entry { own, rest: None, settled: members.len(), waiting: 0 })
    }

    /// The members, in increasing order.
    pub fn members(&mut self, set: Set) -> Option<&[u32]> {
        let own = self.settle(set)?;
        Some(&self.members[own])
    }

    pub fn union(&mut self, a: Set, b: Set) -> Option<Set> {
        if a == b || !a.has_members() || !b.has_members() {
            return Some(a.max(b));
        }
        let size = |set| self.entry(set).settled + self.entry(set).waiting;
        let pair @ [small, large] = if size(a) < size(b) { [a, b] } else { [b, a] };
        if size(small) <= SHORT {
            return self.extended(large, small);
        } else if let Some(&known) = self.unions.get(&pair) {
            return Some(known);
        }
        let union = self.extended(large, small)?;
        self.unions.insert(pair, union);
        Some(union)
    }

    /// The union of any number of sets, which are left in some other order.
    pub fn union_of(&mut self, sets: &mut Vec<Set>) -> Option<Set> {
        self.spend(sets.len())?;
        sets.sort_unstable();
        sets.dedup();
        let Some(largest) = sets.iter().copied().max_by_key(|&set| (self.entry(set).settled, set))
        else {
            return Some(Set::ZERO);
        };
        let mut others = Vec::new();
        for &set in sets.iter().filter(|&&set| set != largest) {
            let own = self.settle(set)?;
            self.spend(own.len())?;
            others.extend_from_slice(&self.members[own]);
        }
        if others.is_empty() {
            return Some(largest);
        }
        let others = self.of(&distinct(others))?;
        self.union(largest, others)
    }

    fn extended(&mut self, large: Set, small: Set) -> Option<Set> {
        let (own, Entry { own: list, rest, settled, waiting }) =
            (self.settle(small)?, self.entry(large).clone());
        self.spend(own.len())?;
        let (list, added) = (&self.members[list], &self.members[own.clone()]);
        if rest.is_none() && added.iter().all(|member| list.binary_search(member).is_ok()) {
            return Some(large);
        }
        let waiting = waiting + own.len();
        let union = self.push(Entry { own, rest: Some(large), settled, waiting })?;
        if settled <= SHORT || waiting >= settled {
            self.settle(union)?;
        }
        Some(union)
    }

    /// Makes one list of a set's members.
    fn settle(&mut self, set: Set) -> Option<Range<usize>> {
        if self.entry(set).rest.is_some() {
            let links = std::iter::successors(Some(set), |&link| self.entry(link).rest);
            let members = links.flat_map(|link| &self.members[self.entry(link).own.clone()]);
            let own = self.list(&distinct(members.copied().collect()))?;
            let settled = own.len();
            self.entries[set.0 as usize] = Entry { own, rest: None, settled, waiting: 0 };
        }
        Some(self.entry(set).own.clone())
    }

    fn list(&mut self, members: &[u32]) -> Option<Range<usize>> {
        (members.len() <= self.left.widest).then(|| self.store(members.len()))??;
        self.members.extend_from_slice(members);
        Some(self.members.len() - members.len()..self.members.len())
    }

    fn entry(&self, set: Set) -> &Entry {
        &self.entries[set.0 as usize]
    }

    fn push(&mut self, entry: Entry) -> Option<Set> {
        self.left.members = self.left.members.checked_sub(size_of::<Entry>() / size_of::<u64>())?;
        self.entries.push(entry);
        u32::try_from(self.entries.len() - 1).ok().map(Set)
    }
}

/// The stable sort merges runs that are sorted already.
fn distinct(mut members: Vec<u32>) -> Vec<u32> {
    members.sort();
    members.dedup();
    members
}
