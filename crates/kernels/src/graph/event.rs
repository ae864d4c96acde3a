//! The events of which a history is made.

/// A code recorded at a time. An [`Axis`](crate::time::Axis) says what the time stands for.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed(4))]
pub struct Event {
    pub time: i64,
    pub code: u32,
}
