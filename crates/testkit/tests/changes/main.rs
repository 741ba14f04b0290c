//! Changes to running databases, with clients writing throughout.

mod drains;
mod edits;
mod mistakes;
mod subject;
mod upgrade;
mod verbs;
mod volumes;
