//! The Postgres engine: its API and what it renders.
