//! The catalog, the reusability hierarchy, plans and their explanations.
