//! Turns subqueries into joins, whatever ties them to the outer row and wherever they stand.
//!
//! A subquery is run once for all the distinct outer values that it uses, and joined back by them (Neumann and Kemper,
//! "Unnesting Arbitrary Queries", 2015). The innermost go first, so each is a plan with no subquery left in it.
//! Only a scalar subquery that uses no outer value is left to DataFusion.

mod domain;
mod outer;
mod quantified;
mod repeatable;
mod rewrite;
mod semi_joins;

pub use rewrite::decorrelate;
