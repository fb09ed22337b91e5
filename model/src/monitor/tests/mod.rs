//! Event sequences that keep each rule, and sequences that break it.
