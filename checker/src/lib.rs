//! Rendez's seeded simulator and exhaustive search.
