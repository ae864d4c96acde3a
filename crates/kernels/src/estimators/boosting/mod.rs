//! Gradient-boosted trees for a binary outcome.
//!
//! Health data sets have few cases and many features that say nearly the same, where choosing the best of all splits mostly
//! fits noise. So each level of a tree looks at a random few columns, and tries a random threshold in each, as extremely
//! randomised trees do (Geurts, Ernst and Wehenkel, 2006).

mod bins;
mod fit;
mod splits;
mod tree;

pub use fit::fit;
