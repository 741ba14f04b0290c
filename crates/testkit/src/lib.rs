//! The lab's handle, recording clients and end-to-end tests.
