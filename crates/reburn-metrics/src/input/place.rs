//! Tells devices apart without enabling any backend's feature.

use burn::prelude::Device;

/// Where a device keeps its tensors, as far as reading them goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// In host memory, ready at once.
    Host,
    /// On a device that runs behind the host. Unknown devices count as this, which is always safe.
    Away,
    /// Nowhere: the device records a trace.
    Trace,
}

impl Place {
    pub(crate) fn of(device: &Device) -> Self {
        // The variants of burn's device enum exist only under their backends' features, and the
        // trait that numbers them is behind another. Its `Debug` form is always there.
        let name = format!("{device:?}");
        let is = |variant: &str| {
            ["Device<", "Device<Autodiff { device: "]
                .iter()
                .any(|prefix| name.strip_prefix(prefix).is_some_and(|s| s.starts_with(variant)))
        };
        if is("Flex(") || is("NdArray(") || is("LibTorch(Cpu") {
            Self::Host
        } else if is("Capture(") {
            Self::Trace
        } else {
            Self::Away
        }
    }
}

#[cfg(test)]
mod tests {
    use reburn_test_support::{flex, ndarray};

    use super::{Device, Place};

    /// A canary: it fails when burn changes how it prints a device.
    #[test]
    fn devices_are_known_by_their_debug_text() {
        assert_eq!(
            [flex(), ndarray(), flex().autodiff()].each_ref().map(Place::of),
            [Place::Host; 3]
        );
        assert_eq!(Place::of(&Device::capture()), Place::Trace);
    }
}
