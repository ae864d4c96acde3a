//! How much memory there is, and how much this process holds.

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// Short of the whole, since the pool does not see every allocation, and other programs need some too.
pub fn default_memory_limit() -> usize {
    available_bytes().map_or(usize::MAX, |bytes| bytes as usize / 10 * 7)
}

fn available_bytes() -> Option<u64> {
    let mut gauge = Gauge::new()?;
    gauge.0.refresh_memory();
    let (machine, container) = (gauge.0.total_memory(), gauge.0.cgroup_limits());
    let limits = [container, gauge.process().and_then(Process::cgroup_limits)];
    limits.into_iter().flatten().map(|own| own.total_memory).chain([machine]).filter(|&own| own > 0).min()
}

pub struct Gauge(System);

impl Gauge {
    /// `None` where the system does not say.
    pub fn new() -> Option<Self> {
        System::new().ok().map(Self)
    }

    pub fn resident_bytes(&mut self) -> usize {
        self.process().map_or(0, |own| own.memory() as usize)
    }

    fn process(&mut self) -> Option<&Process> {
        let (id, memory) =
            (Pid::from_u32(std::process::id()), ProcessRefreshKind::nothing().without_tasks().with_memory());
        self.0.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, memory);
        self.0.process(id)
    }
}
