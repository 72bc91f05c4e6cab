//! The commands of a compiled program, and how they run.
//!
//! Each `unsafe fn` here has the contract of [`kernels`](crate::kernels).

use std::sync::{Mutex, PoisonError};

use bytemuck::Zeroable;
use reburn_graph::{Array, Data, Host, NoHost, RunError, Type};
use reburn_plan::ir::Elem;
use reburn_plan::part;
use smallvec::SmallVec;

use crate::kernels::fused::Fused;
use crate::kernels::index::{Check, Index};
use crate::kernels::lines::Lines;
use crate::kernels::matrix::Product;
use crate::kernels::numeric::Numeric;
use crate::kernels::transpose::Transpose;
use crate::kernels::winograd::Convolution;
use crate::pool;
use crate::threads::share;

/// A cache line: the unit of every arena.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Line(pub [u8; reburn_plan::LINE]);

/// A place in memory, as a number of bytes from wherever a slot points.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub slot: usize,
    pub offset: isize,
}

/// The slot of the program's arena.
pub const ARENA: usize = 0;
/// The slot of the current thread's arena for tiles.
pub const LANE_ARENA: usize = 1;
/// The slot of the program's scalar constants.
pub const CONSTANTS: usize = 2;
/// The first of the slots for inputs, outputs, tables and cursors, which come in that order.
pub const FIRST_FREE: usize = 3;

/// The table of slots that one thread runs its commands with.
#[derive(Clone, Copy)]
pub struct Slots(pub *mut *mut u8);

// SAFETY: helper threads only read the table, while its owner waits inside the command they share.
unsafe impl Sync for Slots {}

impl Slots {
    #[inline(always)]
    pub unsafe fn get<T>(self, address: Address) -> *mut T {
        // SAFETY: the table has every slot that the program names.
        unsafe { *self.0.add(address.slot) }.wrapping_offset(address.offset).cast()
    }

    unsafe fn set(self, slot: usize, pointer: *mut u8) {
        // SAFETY: as for `get`, and no helper thread runs between commands.
        unsafe { *self.0.add(slot) = pointer }
    }
}

pub type Commands = Box<[Command]>;

pub enum Command {
    Fused(Fused),
    Product(Box<Product>),
    Winograd(Box<Convolution>),
    Transpose(Box<Transpose>),
    Lines(Box<Lines>),
    Index(Box<Index>),
    Check(Box<Check>),
    Numeric(Box<Numeric>),
    Callback(Box<Callback>),
    Cond(Address, [Commands; 2]),
    Repeat(Box<Repeat>),
    Tiles(Box<Tiles>),
}

pub struct Callback {
    pub slot: usize,
    pub args: Vec<(Address, Type)>,
    pub results: Vec<Address>,
    pub types: Vec<Type>,
}

/// A slot that moves by so many bytes for each trip, and for each thread.
pub struct Cursor {
    pub slot: usize,
    pub start: Address,
    pub step: isize,
    pub lane_step: isize,
}

pub struct Carry {
    pub homes: [Address; 2],
    pub slots: [usize; 2],
    pub bytes: usize,
}

pub struct Repeat {
    pub trips: usize,
    pub condition: Option<(Commands, Address)>,
    pub cursors: Box<[Cursor]>,
    pub carries: Box<[Carry]>,
    pub body: Commands,
}

pub struct Tiles {
    pub count: usize,
    pub lanes: usize,
    pub cursors: Box<[Cursor]>,
    /// Points [`LANE_ARENA`] at each thread's part of the program's arena, if there are several.
    pub arena: Option<Cursor>,
    /// How many slots exist so far, which is all that the tiles can name.
    pub slots: usize,
    pub body: Commands,
    pub rest: Commands,
}

pub unsafe fn run(commands: &[Command], slots: Slots, host: &mut dyn Host) -> Result<(), RunError> {
    for command in commands {
        // SAFETY: the caller's contract.
        unsafe {
            match command {
                Command::Fused(command) => command.run(slots),
                Command::Product(command) => command.run(slots),
                Command::Winograd(command) => command.run(slots),
                Command::Transpose(command) => command.run(slots),
                Command::Lines(command) => command.run(slots),
                Command::Index(command) => command.run(slots)?,
                Command::Check(command) => command.run(slots)?,
                Command::Numeric(command) => command.run(slots)?,
                Command::Callback(command) => command.run(slots, host)?,
                Command::Cond(predicate, [yes, no]) => {
                    run(if *slots.get(*predicate) { yes } else { no }, slots, host)?
                }
                Command::Repeat(command) => command.run(slots, host)?,
                Command::Tiles(command) => command.run(slots)?,
            }
        }
    }
    Ok(())
}

impl Cursor {
    unsafe fn point(&self, slots: Slots, trip: usize, lane: usize) {
        let distance = trip as isize * self.step + lane as isize * self.lane_step;
        // SAFETY: the caller's contract.
        unsafe { slots.set(self.slot, slots.get::<u8>(self.start).wrapping_offset(distance)) }
    }
}

impl Repeat {
    unsafe fn run(&self, slots: Slots, host: &mut dyn Host) -> Result<(), RunError> {
        let mut trip = 0;
        // SAFETY: the caller's contract. A carry's two homes are separate buffers of its size.
        unsafe {
            while trip < self.trips {
                self.cursors.iter().for_each(|cursor| cursor.point(slots, trip, 0));
                for Carry { homes, slots: [read, written], .. } in &self.carries {
                    slots.set(*read, slots.get(homes[trip % 2]));
                    slots.set(*written, slots.get(homes[1 - trip % 2]));
                }
                if let Some((test, predicate)) = &self.condition {
                    run(test, slots, host)?;
                    if !*slots.get::<bool>(*predicate) {
                        break;
                    }
                }
                run(&self.body, slots, host)?;
                trip += 1;
            }
            for Carry { homes, bytes, .. } in self.carries.iter().filter(|_| trip % 2 == 1) {
                slots.get::<u8>(homes[0]).copy_from_nonoverlapping(slots.get(homes[1]), *bytes);
            }
        }
        Ok(())
    }
}

impl Tiles {
    unsafe fn run(&self, slots: Slots) -> Result<(), RunError> {
        if self.lanes == 1 {
            // SAFETY: the caller's contract.
            return unsafe { self.run_lane(slots, 0) };
        }
        let failures = Mutex::new(Vec::new());
        share(self.lanes, self.lanes, &|lane| {
            // SAFETY: the caller's contract. Each lane has its own rows, sums and arena.
            if let Err(error) = unsafe { self.run_lane(slots, lane) } {
                failures.lock().unwrap_or_else(PoisonError::into_inner).push((lane, error));
            }
        });
        let failures = failures.into_inner().unwrap_or_else(PoisonError::into_inner);
        failures
            .into_iter()
            .min_by_key(|failure| failure.0)
            .map_or(Ok(()), |failure| Err(failure.1))
    }

    unsafe fn run_lane(&self, shared: Slots, lane: usize) -> Result<(), RunError> {
        // SAFETY: the caller's contract. The lane moves cursors in its own copy of the table.
        unsafe {
            let mut table =
                SmallVec::<[_; 128]>::from_slice(std::slice::from_raw_parts(shared.0, self.slots));
            let slots = Slots(table.as_mut_ptr());
            self.arena.iter().for_each(|arena| arena.point(slots, 0, lane));
            let tiles = part(self.count, self.lanes, lane).map(|tile| (tile, &self.body));
            for (tile, commands) in
                tiles.chain((lane + 1 == self.lanes).then_some((self.count, &self.rest)))
            {
                self.cursors.iter().for_each(|cursor| cursor.point(slots, tile, lane));
                run(commands, slots, &mut NoHost)?;
            }
        }
        Ok(())
    }
}

impl Callback {
    unsafe fn run(&self, slots: Slots, host: &mut dyn Host) -> Result<(), RunError> {
        // SAFETY: each argument is a dense array of its type.
        let read = |(address, ty): &(Address, Type)| unsafe {
            let mut array = Unfilled::new(ty)?;
            array.start().copy_from_nonoverlapping(slots.get(*address), stored_bytes(ty));
            Ok(array.filled())
        };
        let args = self.args.iter().map(read).collect::<Result<_, RunError>>()?;
        let results = host.call(self.slot, args, &self.types)?;
        if !results.iter().map(|array| &array.ty).eq(&self.types) {
            return Err(RunError::Callback);
        }
        for (array, address) in results.iter().zip(&self.results) {
            let from =
                crate::Input::from(&array.data).start_if(&array.ty).ok_or(RunError::Callback)?;
            // SAFETY: the array holds what its type says, and there is room for that type.
            unsafe {
                slots.get::<u8>(*address).copy_from_nonoverlapping(from, stored_bytes(&array.ty))
            };
        }
        Ok(())
    }
}

fn stored_bytes(ty: &Type) -> usize {
    ty.count() * Elem::of(ty.dtype).size()
}

/// Room for an array.
pub struct Unfilled(Array);

impl Unfilled {
    pub fn new(ty: &Type) -> Result<Self, RunError> {
        Self::allocate(ty, false)
    }

    /// With `zeroed`, every element counts as written. The system hands out a large block of
    /// zeros without touching it.
    pub fn allocate(ty: &Type, zeroed: bool) -> Result<Self, RunError> {
        fn room<T: Zeroable>(count: usize, zeroed: bool) -> Result<Vec<T>, RunError> {
            pool::allocate(count.saturating_mul(size_of::<T>()), || {
                if zeroed {
                    return bytemuck::try_zeroed_vec(count).ok();
                }
                let mut data = Vec::new();
                data.try_reserve_exact(count).ok().map(|()| data)
            })
        }
        let data = match Elem::of(ty.dtype) {
            Elem::F16 => Data::F16(room(ty.count(), zeroed)?),
            Elem::BF16 => Data::BF16(room(ty.count(), zeroed)?),
            Elem::F32 => Data::F32(room(ty.count(), zeroed)?),
            Elem::F64 => Data::F64(room(ty.count(), zeroed)?),
            Elem::Int => Data::Int(room(ty.count(), zeroed)?),
            Elem::Bool => Data::Bool(room(ty.count(), zeroed)?),
        };
        Ok(Self(Array { ty: ty.clone(), data }))
    }

    pub fn start(&mut self) -> *mut u8 {
        match &mut self.0.data {
            Data::F16(data) => data.as_mut_ptr().cast(),
            Data::BF16(data) => data.as_mut_ptr().cast(),
            Data::F32(data) => data.as_mut_ptr().cast(),
            Data::F64(data) => data.as_mut_ptr().cast(),
            Data::Int(data) => data.as_mut_ptr().cast(),
            Data::Bool(data) => data.as_mut_ptr().cast(),
        }
    }

    /// The array, once every element has been written through [`Unfilled::start`].
    pub unsafe fn filled(mut self) -> Array {
        let len = self.0.ty.count();
        // SAFETY: there is room for that many, and the caller has written them.
        unsafe {
            match &mut self.0.data {
                Data::F16(data) => data.set_len(len),
                Data::BF16(data) => data.set_len(len),
                Data::F32(data) => data.set_len(len),
                Data::F64(data) => data.set_len(len),
                Data::Int(data) => data.set_len(len),
                Data::Bool(data) => data.set_len(len),
            }
        }
        self.0
    }
}
