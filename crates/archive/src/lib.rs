//! Backups in a bucket.
