//! The form in which mined patterns are kept.

/// A pattern, given as one code added to a shorter pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    /// The position of the shorter pattern in [`Patterns::steps`], or `None` if `code` is the whole pattern.
    pub prefix: Option<u32>,
    /// If true, `code` joins the prefix's last set. Otherwise it begins a later set.
    pub together: bool,
    pub code: u32,
}

/// Mined patterns, with the `max_gap` under which they were mined and are to be counted.
#[derive(Clone, Debug, PartialEq)]
pub struct Patterns {
    /// Each pattern's last step, and its support. A prefix comes before its extensions.
    pub steps: Vec<(Step, usize)>,
    pub max_gap: f64,
}
