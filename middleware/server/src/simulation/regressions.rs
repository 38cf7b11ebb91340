//! Faults that the simulator has found, each as its smallest case.
