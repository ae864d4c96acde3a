//! The rule that gives a pair of events its weight.

use crate::time::Axis;

/// A pair of events `gap` apart weighs `exp(-gap / r)`, up to a gap of `delta`. Both lengths are in the
/// ticks of `axis`.
#[derive(Clone, Copy, Debug)]
pub struct Decay {
    pub axis: Axis,
    pub r: f64,
    pub delta: f64,
    pub ties: Ties,
}

/// How two simultaneous events, which have no order, count towards the edges between their codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ties {
    /// Each direction gets half of the pair, which is the average over both orders.
    Split,
    /// Each direction gets the whole pair.
    Both,
    /// The pair does not count.
    None,
}

impl Ties {
    /// The value of the SQL option `ties` that chooses this rule. Models store it too.
    pub fn name(self) -> &'static str {
        match self {
            Self::Split => "split",
            Self::Both => "both",
            Self::None => "none",
        }
    }

    /// The rule that has this [`name`](Self::name), if there is one.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Split, Self::Both, Self::None].into_iter().find(|ties| ties.name() == name)
    }

    /// The weight that each direction gets from a simultaneous pair.
    pub fn share(self) -> f64 {
        match self {
            Self::Split => 0.5,
            Self::Both => 1.0,
            Self::None => 0.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Ties;

    #[test]
    fn ties_have_their_sql_names() {
        for (ties, name) in [(Ties::Split, "split"), (Ties::Both, "both"), (Ties::None, "none")] {
            assert_eq!(ties.name(), name);
            assert_eq!(Ties::named(name), Some(ties));
        }
        assert_eq!(Ties::named("half"), None);
    }
}
