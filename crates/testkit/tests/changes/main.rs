//! Changes to running databases, with clients writing throughout.

mod drains;
mod edits;
mod losses;
mod mistakes;
mod spread;
mod subject;
mod upgrade;
mod verbs;
mod volumes;
