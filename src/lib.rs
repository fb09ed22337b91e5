//! A deterministic simulator and model checker for MPI point-to-point protocols.
