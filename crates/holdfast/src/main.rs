//! The operator and its kubectl plugin.

fn main() {}
