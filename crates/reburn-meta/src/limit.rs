//! Refusing what can't fit, since a failed allocation aborts the process.

use reburn_diff::Settings;

/// Says so if there is no room for the product of `factors`, in bytes.
pub(crate) fn excess(factors: &[usize]) -> Option<String> {
    excess_of(factors.iter().map(|&factor| factor as f64).product())
}

/// [`excess`] for a size that is not one product.
pub(crate) fn excess_of(bytes: f64) -> Option<String> {
    let fits = Settings::current().has_room_for(bytes as u64);
    (!fits).then(|| format!("would take {:.1} GB, more than the memory allows", bytes / 1e9))
}
