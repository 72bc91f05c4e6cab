//! Every operation and layer of burn, under every transform and engine.
//!
//! Set `REBURN_CASE=conv` to run only the cases whose name holds `conv`.

mod args;
mod case;
mod chosen;
mod compositions;
mod coverage;
mod defaults;
mod detach;
mod devices;
mod edges;
mod fixtures;
mod laws;
mod limits;
mod mistakes;
mod random;
mod shapes;
mod slopes;
mod table;

macro_rules! families {
    ($($family:ident),+) => {
        $(#[test]
        fn $family() {
            defaults::in_f64(|| laws::check_family(&table::$family::cases()));
        })+

        fn all_cases() -> Vec<case::Case> {
            [$(table::$family::cases()),+].into_iter().flatten().collect()
        }
    };
}

families!(elementwise, activations, layout, indexing, reductions, integers, images, layers, losses);
