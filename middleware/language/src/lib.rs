//! The request language: text to model, with errors that point at the spot.
