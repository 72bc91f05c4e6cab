//! `Settings::with_memory_budget`.

use reburn_diff::{Error, Settings, compile, grad};
use reburn_test_support::{assert_close, flex, values};

use super::{Vector, wavy};

#[test]
fn a_refusal_names_a_budget_that_is_met_with_the_same_gradient() {
    let layers = |x: Vector| (0..60).fold(x, |x, _| (x.clone() - x.mean()).sin()).square().sum();
    let within = |bytes| {
        compile(move |x| grad(layers, &x)).with_settings(Settings::new().with_memory_budget(bytes))
    };
    let x = wavy([10_000], 0.3, &flex());
    let Err(Error::TooLarge(message)) = within(1000).try_call(&x) else {
        panic!("a result of 80 kB was made within 1 kB");
    };
    let least: u64 =
        message.split(' ').skip_while(|&word| word != "pass").nth(1).unwrap().parse().unwrap();

    assert!(least < within(u64::MAX).program(&x).peak_bytes() as u64 / 2, "{message}");
    assert!(within(least - 1).try_call(&x).is_err());
    let on_tape = x.clone().autodiff().require_grad();
    let expected = on_tape.grad(&layers(on_tape.clone()).backward()).unwrap();
    assert_close(&values(&within(least).call(&x)), &values(&expected), 1e-10);
}
