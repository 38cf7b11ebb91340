//! The `overload` clause.

use eventloom_model::Overload;

use crate::cursor::{Cursor, Parsed};

const FORM: &str = "write `refuse`, `forward`, `defer`, `defer newest first`, `shed` or `shed random`";

pub fn clause(cursor: &mut Cursor) -> Parsed<Overload> {
    if cursor.eat("refuse") {
        Ok(Overload::Refuse)
    } else if cursor.eat("forward") {
        Ok(Overload::Forward)
    } else if cursor.eat("defer") {
        let newest_first = cursor.eat("newest");
        if newest_first {
            cursor.expect("first", FORM)?;
        }
        Ok(Overload::Defer { newest_first })
    } else if cursor.eat("shed") {
        Ok(Overload::Shed { semantic: cursor.eat("semantic") || !cursor.eat("random") })
    } else {
        Err(cursor.expected("an overload strategy", FORM))
    }
}
