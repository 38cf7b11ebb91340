//! Growing a table that has an entry for each service or instance.

const SMALL_BYTES: usize = 1 << 20;
/// An allocator maps a block of this size by itself, and grows it without copying. Until it is written it takes no memory.
const LARGE_BYTES: usize = 64 << 20;

/// Appends an entry. A table goes from small to large in one step, since each doubling in between would copy all
/// of it while readings wait.
pub fn push_entry<T>(table: &mut Vec<T>, entry: T) {
    if table.len() == table.capacity() && size_of_val(&table[..]) >= SMALL_BYTES {
        table.reserve(LARGE_BYTES / size_of::<T>());
    }
    table.push(entry);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_of_a_kilobyte_an_entry_is_moved_once_between_two_thousand_and_sixty_thousand() {
        let (mut table, mut moves) = (vec![[0u8; 1_024]; 2_000], 0);
        while table.len() < 60_000 {
            moves += usize::from(table.len() == table.capacity());
            push_entry(&mut table, [0; 1_024]);
        }
        assert_eq!(moves, 1);
    }
}
