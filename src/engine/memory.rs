//! How much memory there is, and how much this process holds.

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// Returns 70% of the memory that is available. The pool does not see every allocation, and other programs need some
/// too.
pub fn default_memory_limit() -> usize {
    available_bytes().map_or(usize::MAX, |bytes| bytes as usize / 10 * 7)
}

/// The smallest of the machine's memory and any cgroup's limit.
fn available_bytes() -> Option<u64> {
    let mut gauge = Gauge::new()?;
    gauge.system.refresh_memory();
    let machine_bytes = gauge.system.total_memory();
    let cgroups = [gauge.system.cgroup_limits(), gauge.process().and_then(Process::cgroup_limits)];
    let cgroup_bytes = cgroups.into_iter().flatten().map(|limits| limits.total_memory);
    cgroup_bytes.chain([machine_bytes]).filter(|&bytes| bytes > 0).min()
}

/// Measures the memory that this process holds.
pub struct Gauge {
    system: System,
}

impl Gauge {
    /// Returns `None` where the operating system does not report memory.
    pub fn new() -> Option<Self> {
        System::new().ok().map(|system| Self { system })
    }

    pub fn resident_bytes(&mut self) -> usize {
        self.process().map_or(0, |process| process.memory() as usize)
    }

    fn process(&mut self) -> Option<&Process> {
        let id = Pid::from_u32(std::process::id());
        let memory_only = ProcessRefreshKind::nothing().without_tasks().with_memory();
        self.system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, memory_only);
        self.system.process(id)
    }
}
