//! An array that is copied on write, one row at a time.

use std::array;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

/// It has `ROW` times `ROW` items, and a change to one clones twice `ROW` pointers.
#[derive(Clone)]
pub(super) struct Grid<T, const ROW: usize>(Arc<[Arc<[T; ROW]>; ROW]>);

impl<T: Default, const ROW: usize> Default for Grid<T, ROW> {
    fn default() -> Self {
        let row = Arc::new(array::from_fn(|_| T::default()));
        Self(Arc::new(array::from_fn(|_| Arc::clone(&row))))
    }
}

impl<T, const ROW: usize> Index<usize> for Grid<T, ROW> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.0[index / ROW % ROW][index % ROW]
    }
}

impl<T: Clone, const ROW: usize> IndexMut<usize> for Grid<T, ROW> {
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut Arc::make_mut(&mut Arc::make_mut(&mut self.0)[index / ROW])[index % ROW]
    }
}
