//! The supervisor inside database pods.

fn main() {}
