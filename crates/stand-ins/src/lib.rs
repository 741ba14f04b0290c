//! Servers that play the part of products which tests cannot have. Each is a binary in `src/bin`.
