//! A long file is read on all cores, and must give what the same text gives as one message.

use eventloom_connectors::{Mapping, Message, Reader, Row};
use eventloom_model::Reading;

use crate::{dice, read, router};

const HEADER: &str = "service,time,v,note\n";

fn as_message(text: &str) -> Vec<Row<Reading>> {
    let reader =
        Reader { router: &router(), mapping: &Mapping::default(), observations: |_, _| Ok(Vec::new()) };
    let (message, mut rows) =
        (Message { body: text.as_bytes(), media_type: "text/csv", ..Message::default() }, Vec::new());
    reader.read(&message, |row| rows.push(row)).unwrap();
    rows
}

/// About 5 MiB of generated rows, with one of `odd` in place of one row in `rarity`.
fn file(header: &str, odd: &[&str], rarity: usize) -> String {
    let mut roll = dice(rarity as u64);
    let row = |number: usize| match roll(rarity) {
        0 => odd[roll(odd.len())].to_owned(),
        _ => format!(
            "{},{},{},a note that takes up room\n",
            ["a", "us", "b"][roll(3)],
            1_767_225_600 + number,
            roll(99)
        ),
    };
    std::iter::once(header.to_owned()).chain((0..120_000).map(row)).collect()
}

#[test]
fn rows_and_lines_are_the_same_wherever_the_file_is_cut() {
    let long_cell = format!("a,1767225600,5,\"{}\"\n", "a,1767225600,6,inside\n".repeat(90));
    let harmless =
        ["\n", "a,1767225600,1,x\r\n", "a,1767225600,2,x\r", "a,never,3,x\n", "a,1,2,3,4,5\n", &long_cell];
    let disturbing = ["a,1767225600,4,\"open\n", HEADER, "service,time,note,v\n"];
    for (odd, rarity) in [(&harmless[..], 150), (&disturbing, 20_000), (&disturbing, 500)] {
        let text = file(HEADER, odd, rarity);
        for text in [&*text, text.trim_end()] {
            let (rows, expected) = (read(text, None).unwrap(), as_message(text));
            assert_eq!(rows.iter().zip(&expected).find(|(row, expected)| row != expected), None);
            assert!(
                rows.len() == expected.len() && rows.len() > 100_000,
                "{} of {}",
                rows.len(),
                expected.len()
            );
        }
    }
}

#[test]
fn the_first_row_still_settles_a_services_unit() {
    let rows = |unit: &str| format!("a,1767225600,36,{unit}\n").repeat(3_000);
    let text = ["service,time,v,unit\n".to_owned(), rows("km/h"), rows("m/s").repeat(60)].concat();
    assert!(read(&text, None).unwrap() == as_message(&text));
}

#[test]
fn services_with_the_same_fields_are_each_named_in_their_own_refusal() {
    let rows = read("service,time,w\na,1767225600,1\nus,1767225600,1\n", None).unwrap();
    let names = |row: &Row<Reading>, id: &str| matches!(row, Row::SetAside(row) if row.reason.contains(id));
    assert!(names(&rows[0], "service `a`") && names(&rows[1], "service `us`"), "{rows:?}");
}
