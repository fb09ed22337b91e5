//! The queues under loom.
