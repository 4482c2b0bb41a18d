//! Gives back the little that an idle client's lists hold, since ten thousand clients make it much.

use std::collections::VecDeque;

/// What a list gets at its first item. One that has outgrown this is busy, and keeps its buffer.
const FIRST_CAPACITY: usize = 4;

pub fn release_if_idle<T>(list: &mut VecDeque<T>) {
    if list.is_empty() && list.capacity() <= FIRST_CAPACITY {
        *list = VecDeque::new();
    }
}
