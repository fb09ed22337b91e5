//! Rendez's reports.
