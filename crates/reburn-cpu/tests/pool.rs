//! The pool of arenas. It is process-wide, so this is a binary of its own, with one test.

use reburn_cpu::{Input, Routine, pool};
use reburn_graph::{Array, Control, DType, Graph, Host, NoHost, RunError, Type};

/// The second-order running sums of `len` copies of x, between zeros. The last is x·len(len + 5)/2.
fn sums(len: usize, callback: bool) -> Routine {
    let (mut g, ty) = (Graph::new(), Type::new(DType::F64, [1]));
    let mut x = g.input(ty.clone());
    if callback {
        x = g.control(Control::Callback(0), &[x], vec![ty])[0];
    }
    let copies = g.broadcast(x, &[len]);
    let padded = g.pad_axis(copies, 0, 2, 2);
    let once = g.cum_sum(padded, 0);
    let twice = g.cum_sum(once, 0);
    let last = g.narrow(twice, 0, len + 3..len + 4);
    Routine::compile(&g.finish([last])).unwrap()
}

fn call(program: &Routine, x: f64) -> Result<f64, RunError> {
    Ok(program.run(&[Input::F64(&[x])], &mut NoHost)?[0].to_floats()[0])
}

#[test]
fn programs_share_arenas_within_the_limits() {
    let [short, long] = [2000, 5000].map(|len| sums(len, false));
    let (little, much) = (short.arena_bytes(), long.arena_bytes());
    assert_eq!((call(&short, 2.0), pool::bytes()), (Ok(2000.0 * 2005.0), little));

    // The longer arena replaces the shorter, and what it is left holding reaches no other call.
    assert!(call(&long, f64::NAN).unwrap().is_nan());
    assert_eq!((call(&short, 2.0), pool::bytes()), (Ok(2000.0 * 2005.0), much));

    // A call within a call needs an arena of its own.
    struct Inner<'a>(&'a Routine);
    impl Host for Inner<'_> {
        fn call(&mut self, _: usize, x: Vec<Array>, _: &[Type]) -> Result<Vec<Array>, RunError> {
            self.0.run(&[Input::from(&x[0].data)], &mut NoHost)
        }
    }
    let nested = sums(4000, true).run(&[Input::F64(&[4.0])], &mut Inner(&short)).unwrap();
    assert_eq!(nested[0].to_floats(), [2000.0 * 2005.0 * 4000.0 * 4005.0]);
    assert_eq!(pool::bytes(), much + little);

    pool::set_limits(much + little - 1, usize::MAX);
    assert_eq!(pool::bytes(), much);
    pool::set_limits(usize::MAX, little);
    assert_eq!((call(&long, 2.0), pool::bytes()), (Ok(5000.0 * 5005.0), 0));
    assert_eq!((call(&short, 0.0), pool::bytes()), (Ok(0.0), little));
    pool::clear();
    assert_eq!(pool::bytes(), 0);

    // No address space has room for this.
    let vast = sums(1 << 54, false);
    assert_eq!(call(&vast, 1.0), Err(RunError::OutOfMemory { bytes: vast.arena_bytes() }));
}
