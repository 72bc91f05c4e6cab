//! How much memory this process can have.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use sysinfo::System;

/// The limit of the process's control group, or else RAM and swap. `None` if the system won't say.
pub(crate) fn memory() -> Option<u64> {
    static MEMORY: LazyLock<Option<u64>> = LazyLock::new(|| {
        let mut system = System::new();
        system.refresh_memory();
        let ram = Some(system.total_memory()).filter(|&bytes| bytes > 0)?;
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let limit = group_limit(&groups, Path::new("/sys/fs/cgroup"));
        Some(limit.filter(|&bytes| bytes < ram).unwrap_or(ram + system.total_swap()))
    });
    *MEMORY
}

/// The least limit on the listed groups and those around them. sysinfo reads a process's own group
/// only after raising its limit on open files, which a library must leave alone.
fn group_limit(groups: &str, root: &Path) -> Option<u64> {
    let least = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let file = match controllers {
            "" => "memory.max",
            "memory" => "memory.limit_in_bytes",
            _ => return None,
        };
        let read = |group| fs::read_to_string(root.join(controllers).join(group).join(file)).ok();
        Path::new(group).ancestors().filter_map(|group| read(group)?.trim().parse().ok()).min()
    };
    groups.lines().filter_map(least).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_around_the_process_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("job/step/memory.max", "max\n"),
            ("job/memory.max", "6000\n"),
            ("other/memory.max", "10\n"),
            ("memory/memory.limit_in_bytes", "7000\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        let limit = |groups| group_limit(groups, root.path());
        assert_eq!(limit("0::/job/step\n"), Some(6000));
        // A container of the first version sees its own group as the root.
        assert_eq!(limit("5:cpu:/other\n4:memory:/docker/1f\n0::/\n"), Some(7000));
        assert_eq!(limit("0::/\n"), None);
    }
}
