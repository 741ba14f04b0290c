//! Backups and restores, with real servers and a real S3 server.

mod access;
mod by_hand;
mod faults;
mod mongodb;
mod ops_manager;
mod postgres;
mod standby;
