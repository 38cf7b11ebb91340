//! RDF to model and back, and SPARQL over the registry.
